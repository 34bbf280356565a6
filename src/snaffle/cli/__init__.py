"""The `snaffle` command. A sub-command is the function `command` in the module of its name, loaded when used."""

import gc
import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from snaffle.errors import InputError, SnaffleError
from snaffle.overview import COMMANDS, HELP

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"snaffle.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def get_help(self, ctx: click.Context) -> str:
        return HELP

    def invoke(self, ctx: click.Context) -> Any:
        gc.set_threshold(50_000)  # By default, a fifth of the start-up goes on searching the imports for garbage.
        if os.environ.get("NO_COLOR"):
            ctx.color = False
        try:
            return super().invoke(ctx)
        except SnaffleError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)
        except BrokenPipeError:
            raise  # click ends quietly.
        except OSError as error:  # A full disk, or a folder that may not be written, can be met anywhere.
            place = f"{error.filename}: " if error.filename else ""
            click.echo(f"Error: {place}{error.strerror or error}. Put that right, and run the command again.", err=True)
            ctx.exit(1)
        except KeyboardInterrupt:
            click.echo("\nInterrupted. Run the same command to go on.", err=True)
            ctx.exit(1)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        """Complete a command's name, without importing every command as click would."""
        from click.shell_completion import CompletionItem

        named = [CompletionItem(name, help=text) for name, text in COMMANDS.items() if name.startswith(incomplete)]
        return named + click.Command.shell_complete(self, ctx, incomplete)


@click.group(cls=Commands)
@click.version_option(package_name="snaffle")
def main() -> None:
    pass
