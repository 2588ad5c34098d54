"""Pipelines, as a graph and a grid."""

from fastapi import APIRouter

router = APIRouter(include_in_schema=False)
