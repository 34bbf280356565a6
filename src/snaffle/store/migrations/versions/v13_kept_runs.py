"""Each lesson lists the runs whose traces it keeps from expiring."""

import json

from alembic import op
from sqlalchemy import text

revision = "13"
down_revision = "12"


def upgrade() -> None:
    connection = op.get_bind()
    for id, stored in connection.execute(text("SELECT id, data FROM memories WHERE path LIKE 'lessons/%'")).all():
        data = json.loads(stored)
        lesson = data.get("lesson")
        if isinstance(lesson, dict):
            data["kept_runs"] = [*lesson.get("runs", ()), *lesson.get("against", ())]
            connection.execute(
                text("UPDATE memories SET data = :data WHERE id = :id"), {"id": id, "data": json.dumps(data)}
            )
