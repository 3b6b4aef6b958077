import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Test processes run side by side, as a sweep's workers do.
os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"


def pytest_collection_modifyitems(items):
    # A file runs on one process, and this slow one would otherwise end the suite alone.
    items.sort(key=lambda item: item.path.name != "test_resume.py")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("CLBENCH_")]:
            patch.delenv(name)
        shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
        patch.setenv("CLBENCH_CACHE", str(shared / "cache"))
        # Outside the checkout, whose methods/ may hold a user's own.
        patch.chdir(base)
        yield


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def same_random_numbers():
    """Otherwise a test's draws depend on which tests its process ran before."""
    from clbench.training.seeding import seed_globals

    seed_globals(0)


@pytest.fixture(scope="session")
def toy_encoder(tmp_path_factory):
    """A folder with a random two-layer BERT, whose tokens are letters."""
    import string

    import torch
    import transformers

    folder = tmp_path_factory.mktemp("encoders") / "toy-bert"
    letters = list(string.ascii_lowercase + string.digits)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    config = transformers.BertConfig(
        vocab_size=len(words),
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        initializer_range=0.2,
    )
    torch.manual_seed(0)
    transformers.BertModel(config).save_pretrained(folder)
    transformers.BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(
        folder
    )
    return folder
