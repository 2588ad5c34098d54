"""The published keys of a job."""

from dataclasses import fields

from cronce.config.job import Job
from cronce.config.models import JobKeys
from cronce.model.spec import Spec

KEYS = {key.name for key in fields(Spec)} - {
    "published",
    "fans_out",
    "notify",
    "after",
    "first_slot",
    "catches_up_all",
}


def test_a_key_that_is_not_published_has_the_default_of_the_yaml():
    assert {key: getattr(Spec(), key) for key in KEYS} == {
        key: JobKeys.model_fields[key].default for key in KEYS
    }


def test_a_job_that_sets_no_key_gets_the_defaults():
    spec = Job.build("job", JobKeys(), {}).spec
    assert spec == Spec(published=spec.published)
    assert (spec.parents, spec.novelty) == (JobKeys().after, None)


def test_a_key_of_a_later_release_is_kept_and_otherwise_ignored():
    published = {"retries": 2, "later": True}
    assert Spec.of(published) == Spec(retries=2, published=published)
