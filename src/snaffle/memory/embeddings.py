"""Search by meaning, with an embedding model that runs on this machine."""

from collections.abc import Sequence

from sqlalchemy import and_, delete, insert, select

from snaffle.memory.entry import MemoryEntry
from snaffle.memory.repository import Repository
from snaffle.models.embeddings import Embedder
from snaffle.store.tables import memories, memory_vectors

NEWEST = 20_000
EMBEDDED_AT_ONCE = 500
LEAST_SIMILARITY = 0.3
FUSION_OFFSET = 60


class Embeddings:
    """A scope's vectors. A memory is embedded when a search first meets it, so a write never waits for the model."""

    def __init__(self, repository: Repository, name: str) -> None:
        self._repository, self._name = repository, name
        self._model = Embedder(name, repository.scope.project)

    def search(self, query: str, limit: int) -> list[MemoryEntry]:
        import numpy as np

        vectors = self._vectors()
        if not vectors:
            return []
        matrix = np.frombuffer(b"".join(vectors.values()), "<f4").reshape(len(vectors), -1)
        similarities = matrix @ np.frombuffer(self._embed([query])[0], "<f4")
        best = sorted(zip(similarities.tolist(), vectors, strict=True), reverse=True)[:limit]
        return self._repository.by_id([memory for similarity, memory in best if similarity >= LEAST_SIMILARITY])

    def _vectors(self) -> dict[int, bytes]:
        own = and_(memory_vectors.c.memory == memories.c.id, memory_vectors.c.model == self._name)
        query = select(memories.c.id, memory_vectors.c.vector).outerjoin(memory_vectors, own)
        query = query.where(memories.c.shelf == self._repository.key).order_by(memories.c.id.desc()).limit(NEWEST)
        with self._repository.store.transaction() as connection:
            known = dict(connection.execute(query).all())
            missing = [memory for memory, vector in known.items() if vector is None][:EMBEDDED_AT_ONCE]
            texts = select(memories.c.id, memories.c.text).where(memories.c.id.in_(missing))
            before = dict(connection.execute(texts).all())
        if before:
            known |= dict(zip(before, self._embed(list(before.values())), strict=True))
            with self._repository.atomically() as connection:
                # Meanwhile a memory may have been forgotten, or another process may have embedded it.
                still = [memory for memory, text in connection.execute(texts) if before.get(memory) == text]
                mine = memory_vectors.c.memory.in_(still), memory_vectors.c.model == self._name
                connection.execute(delete(memory_vectors).where(*mine))
                for memory in still:
                    connection.execute(
                        insert(memory_vectors).values(memory=memory, model=self._name, vector=known[memory])
                    )
        return {memory: vector for memory, vector in known.items() if vector}

    def _embed(self, texts: list[str]) -> list[bytes]:
        return [vector.astype("<f4").tobytes() for vector in self._model.embed(texts)]


def fused(*rankings: Sequence[MemoryEntry]) -> list[MemoryEntry]:
    """Reciprocal rank fusion."""
    scores: dict[str, float] = {}
    for ranking in rankings:
        for rank, entry in enumerate(ranking):
            scores[entry.path] = scores.get(entry.path, 0) + 1 / (FUSION_OFFSET + rank)
    entries = {entry.path: entry for ranking in rankings for entry in ranking}
    return sorted(entries.values(), key=lambda entry: -scores[entry.path])
