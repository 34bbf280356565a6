"""`snaffle build`: a planner, a generator and an evaluator, each in a fresh context, with their state in files."""

from snaffle.builder.build import Build, Options
from snaffle.builder.roles import start_runners, write_prompts

__all__ = ["Build", "Options", "start_runners", "write_prompts"]
