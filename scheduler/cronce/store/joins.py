"""The guarded writes of `pipelines`, by which joins are decided. pipeline_documents.py shows the document."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from pymongo import UpdateOne

from cronce.model.pipeline import Pipeline
from cronce.store.connection import Database, Doc, duplicates, find_named
from cronce.store.pipeline_documents import next_document, read_pipeline
from cronce.store.unreadable import read_each


class Joins:
    def __init__(self, db: Database) -> None:
        self._pipelines = db.pipelines

    async def save(self, pipeline: Pipeline, *, check_at: datetime | None, expires_at: datetime) -> bool:
        """False if it has changed since it was read. With no time to check it, it is closed."""
        doc = next_document(pipeline) | ({"check_at": check_at} if check_at else {"expires_at": expires_at})
        if not pipeline.version:
            return not await duplicates(self._pipelines.insert_many([doc]))
        return bool((await self._pipelines.replace_one(is_as_read(pipeline), doc)).matched_count)

    async def close(self, pipeline: Pipeline, expires_at: datetime) -> None:
        match = is_as_read(pipeline) | {"check_at": {"$exists": True}}
        await self._pipelines.update_one(
            match, {"$unset": {"check_at": ""}, "$set": {"expires_at": expires_at}}
        )

    async def open_missing(self, pipelines: Sequence[Pipeline], check_at: datetime) -> None:
        by_id = {each.id: each for each in pipelines}
        for known in await find_named(self._pipelines, list(by_id), {}, {"_id": True}, None):
            del by_id[known["_id"]]
        if docs := [next_document(each) | {"check_at": check_at} for each in by_id.values()]:
            await duplicates(self._pipelines.insert_many(docs, ordered=False))

    async def put_off(self, until: Mapping[str, datetime]) -> None:
        """By id."""
        writes = [
            UpdateOne({"_id": each, "check_at": {"$exists": True}}, {"$set": {"check_at": at}})
            for each, at in until.items()
        ]
        if writes:
            await self._pipelines.bulk_write(writes, ordered=False)

    async def read(self, ids: Sequence[str]) -> dict[str, Pipeline]:
        docs = await find_named(self._pipelines, ids, {}, {"schema_version": False}, None)
        return {doc["_id"]: read_pipeline(doc) for doc in docs}

    async def to_check(self, by: datetime, limit: int) -> list[Pipeline]:
        docs = self._pipelines.find({"check_at": {"$lte": by}}, sort=[("check_at", 1)], limit=limit)
        return read_each(read_pipeline, await docs.to_list())


def is_as_read(pipeline: Pipeline) -> Doc:
    return {"_id": pipeline.id, "version": pipeline.version}
