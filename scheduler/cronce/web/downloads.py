"""The routes that stream a run's output."""

from fastapi import APIRouter

router = APIRouter(prefix="/api", generate_unique_id_function=lambda route: route.name)
