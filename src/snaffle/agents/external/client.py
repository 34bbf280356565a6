"""The hook inside the sandbox: it passes the event to the gateway, and prints the answer."""

import shlex
import shutil

from snaffle.models.gateway import HOOK_PATH

SYSTEM_PATH = "/usr/bin:/bin:/run/current-system/sw/bin"
# It runs twice for every tool call, and Python would take four times as long as bash to start.
SOURCE = r"""
LC_ALL=C event=$({cat})
exec 3<>/dev/tcp/{host}/{port} || exit 1
printf "POST {path} HTTP/1.0\r\nx-api-key: {key}\r\ncontent-length: %d\r\n\r\n%s" ${{#event}} "$event" >&3
read -r _ status _ <&3
while read -r header <&3 && [ "${{#header}}" -gt 1 ]; do :; done
IFS= read -rd "" answer <&3
[ "$status" = 200 ] || {{ echo "snaffle could not judge the call. $answer" >&2; exit 1; }}
printf %s "$answer"
"""


def hook_command(host: str, port: int, key: str) -> str:
    """The hook's shell line. It uses no file and no program from the PATH, since the agent could rewrite those."""
    bash, cat = (shutil.which(name, path=SYSTEM_PATH) or f"/bin/{name}" for name in ("bash", "cat"))
    source = SOURCE.format(cat=cat, host=host, port=port, path=HOOK_PATH, key=key)
    return shlex.join([bash, "--norc", "-p", "-c", source])
