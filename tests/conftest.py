import logging
import os

import pytest
import servers
from jobs import ROOT, SAMPLE, train_files

os.environ["XDG_CACHE_HOME"] = str(ROOT / ".pytest_cache")  # Compiled tokenizers stay out of the user's own cache.

# No test may find real credentials, or ask a cloud's metadata service for any.
os.environ |= {
    **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy-key"),
    **dict.fromkeys(("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK"), "true"),
    **dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"), "127.0.0.1:1"),
    **dict.fromkeys(("AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST"), "http://127.0.0.1:1"),
    "AWS_DEFAULT_REGION": "us-east-1",
}


def need(available, reason):
    """Skip without an outside resource, except in CI, which must have them all."""
    if not available:
        (pytest.fail if os.environ.get("BEAM_TOK_TEST_EVERYTHING") else pytest.skip)(reason)


def provided(variable, what):
    need(os.environ.get(variable), f"needs {what} in ${variable}; .ci/run sets it up")
    return os.environ[variable]


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    need((folder / "corpora").is_dir(), "needs the corpora in ../shared")
    return folder


@pytest.fixture(scope="session")
def tokenizer():
    """Trained on the sample, with byte fallback, so that any text decodes as written."""
    return train_files(SAMPLE, byte_fallback=True, special_tokens=("<|sep|>", "<|im_start|>", "<|im_end|>"))


@pytest.fixture(scope="session")
def tokenizer_folder(tokenizer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "tokenizer"
    tokenizer.save(folder)
    return folder


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow"):
        need(os.environ.get("BEAM_TOK_TEST_SLOW"), "slow; set $BEAM_TOK_TEST_SLOW, as .ci/run does")


def pytest_sessionfinish():
    logging.disable()  # Beam logs as it stops its servers at exit, when pytest has closed the stream


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    program = provided("BEAM_TOK_MINIO", "the path of MinIO's server, with boto3 installed,")
    with servers.minio(program, tmp_path_factory.mktemp("minio")) as address:
        yield address
