"""From a name such as `anthropic:claude-sonnet-4-6` to a model that answers."""

import os
from functools import cached_property

from snaffle.errors import InputError, install_hint
from snaffle.models.endpoint import CHAT_PATH, SUBSCRIBER, SUBSCRIPTION, Endpoint, endpoint
from snaffle.models.model import Model, ModelProfile
from snaffle.models.prices import listed_context
from snaffle.models.remote import Client, RemoteModel

# The variables of which one must be set. Any provider that is not here is Pydantic AI's to know and to check.
CREDENTIALS = {
    "anthropic": ("ANTHROPIC_API_KEY",),
    **dict.fromkeys(("openai", "openai-chat", "openai-responses"), ("OPENAI_API_KEY", "OPENAI_BASE_URL")),
    "google": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    "google-vertex": ("GOOGLE_CLOUD_PROJECT", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_API_KEY"),
    "ollama": (),
    "local": (),
}
ALIASES = {"google-gla": "google", "google-cloud": "google-vertex"}
# How a provider's variables start, where that is not with its name.
PREFIXES = {
    "anthropic": (SUBSCRIPTION,),
    "azure": ("OPENAI_API_VERSION",),
    "bedrock": ("AWS_",),
    "cohere": ("CO_",),
    "gateway": ("PYDANTIC_AI_GATEWAY_",),
    "google": ("GEMINI_",),
    "huggingface": ("HF_",),
}


def split_name(name: str) -> tuple[str, str]:
    """The provider and the model."""
    provider, _, model = (part.strip() for part in name.partition(":"))
    provider = ALIASES.get(provider.lower(), provider.lower())
    if provider not in CREDENTIALS or not model:
        from snaffle.models.clients import library  # Slow to import.

        library.require_provider(name, provider if model else "", own=CREDENTIALS)
    return provider, model


def provider_variables(name: str) -> list[str]:
    """The variables in the environment that set up a model's provider."""
    family = name.strip().lower().replace("/", ":").replace("-", ":").partition(":")[0]
    return [each for each in os.environ if each.startswith((f"{family.upper()}_", *PREFIXES.get(family, ())))]


def check_model(name: str, agent: str = "native") -> tuple[str, str]:
    """The provider and the model, if the name and the key are in order. Nothing is sent or downloaded."""
    provider, model = split_name(name)
    variables = CREDENTIALS.get(provider)
    if not variables or any(map(os.environ.get, variables)):
        return provider, model
    if provider == "anthropic" and agent == SUBSCRIBER and os.environ.get(SUBSCRIPTION):
        return provider, model
    message = f"{name} needs a key. Set {' or '.join(variables)}, or use a local: model, which needs none."
    if provider == "anthropic":
        message += f" With a subscription, set {SUBSCRIPTION} from `claude setup-token`, and pass --agent {SUBSCRIBER}."
    elif agent != "native":
        message += " The agent's own sign-in is not used."
    raise InputError(message)


def connect(name: str | None, *, small: bool | None = None, agent: str = "native") -> Model:
    """Check the name and the key. No model is called, though a local one is downloaded and started."""
    if not name:
        raise InputError('No model is chosen. Pass --model PROVIDER:NAME, or set model = "…" in snaffle.toml.')
    provider, model = check_model(name, agent)
    if provider == "local":
        return _local(model, small)
    hosted = HostedModel(name, bool(small))
    if agent == "native" or not hosted.endpoint:
        _ = hosted.client  # What is wrong with it is better heard of now.
    return hosted


class HostedModel(RemoteModel):
    """A provider's model. Its client can take seconds to import, and an outside agent may never need it."""

    def __init__(self, name: str, small: bool) -> None:
        super().__init__(name)
        self._small = small
        self._provider, self._model = split_name(name)
        self.endpoint = endpoint(self._provider, self._model)
        if self.endpoint and self.endpoint.subscription:
            self.retrier.credential = "token"
        if self.endpoint and not self.endpoint.is_vendors_model:
            from snaffle.models.context import served_context

            self.served_context = served_context(self.endpoint, ollama=self._provider == "ollama")

    @cached_property
    def profile(self) -> ModelProfile:
        profile = ModelProfile(context=self.served_context or listed_context(self.name) or ModelProfile.context)
        return profile.for_small_model() if self._small else profile

    @cached_property
    def client(self) -> Client:
        check_model(self.name)
        if self.endpoint and self.endpoint.paths[0] == CHAT_PATH:
            from snaffle.models.clients.chat import ChatClient

            return ChatClient(self.endpoint)
        from snaffle.models.clients.library import LibraryClient

        return LibraryClient(self.name, self._provider, self._model)


def endpoint_of(model: Model) -> Endpoint | None:
    return model.endpoint if isinstance(model, RemoteModel) else None


def plain_agent(model: Model) -> str:
    """The agent for work that any could do."""
    found = endpoint_of(model)
    return SUBSCRIBER if found and found.subscription else "native"


def _local(model: str, small: bool | None) -> Model:
    try:
        from snaffle.models.local.model import LocalModel
    except ImportError as error:
        raise InputError(f"local: models need an extra ({error}). {install_hint('local')}") from error
    return LocalModel(model, small)
