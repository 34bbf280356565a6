"""A project is a name for a folder on the server's machine. Only the command line names folders, never the API."""

import re
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import ColumnElement, insert, select

from snaffle.errors import InputError
from snaffle.store import Store
from snaffle.store.quotas import projects

NAME = r"^[a-z0-9][a-z0-9._-]{0,62}$"


@dataclass(frozen=True)
class Project:
    name: str
    folder: Path


@dataclass(frozen=True)
class Projects:
    store: Store

    def all(self) -> list[Project]:
        return self._select()

    def named(self, name: str) -> Project | None:
        return next(iter(self._select(projects.c.name == name.lower())), None)

    def add(self, folder: Path, name: str | None = None) -> Project:
        """Serve a folder. By default the project is named after it."""
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Name the project's folder.")
        folder = folder.resolve()
        name = name.lower() if name else re.sub(r"[^a-z0-9._-]+", "-", folder.name.lower()).strip("._-")[:63] or "main"
        if not re.fullmatch(NAME, name):
            raise InputError(f'"{name}" can\'t name a project. Use up to 63 letters, digits, dots and dashes.')
        with self.store.transaction(lock="projects") as connection:
            same = select(projects).where((projects.c.name == name) | (projects.c.folder == str(folder)))
            if taken := connection.execute(same).first():
                raise InputError(
                    f'The project "{taken.name}" is {taken.folder} already. Give another folder or --name.'
                )
            connection.execute(insert(projects), {"name": name, "folder": str(folder)})
        return Project(name, folder)

    def _select(self, *conditions: ColumnElement[bool]) -> list[Project]:
        with self.store.transaction() as connection:
            rows = connection.execute(select(projects).where(*conditions).order_by(projects.c.name))
            return [Project(row.name, Path(row.folder)) for row in rows]
