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


@pytest.fixture(scope="session")
def toy_writers(tmp_path_factory):
    """Folders with a random T5 and a random GPT-2, whose tokens are characters."""
    import string

    import tokenizers
    import torch
    import transformers

    characters = ["<pad>", "</s>", "<unk>", *string.ascii_letters, *string.digits, *" \n.,:?!-"]
    common = {"vocab_size": len(characters), "eos_token_id": 1, "bos_token_id": None}
    torch.manual_seed(0)
    models = {
        "t5": transformers.T5ForConditionalGeneration(
            transformers.T5Config(
                d_model=32, d_kv=16, d_ff=32, num_layers=1, num_heads=2, decoder_start_token_id=0, **common
            )
        ),
        "gpt2": transformers.GPT2LMHeadModel(
            transformers.GPT2Config(n_embd=32, n_layer=1, n_head=2, initializer_range=0.1, **common)
        ),
    }
    folders = {name: tmp_path_factory.mktemp("writers") / f"toy-{name}" for name in models}
    for name, model in models.items():
        vocabulary = {character: index for index, character in enumerate(characters)}
        rules = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], unk_token="<unk>"))
        rules.decoder = tokenizers.decoders.Fuse()
        if name == "t5":
            rules.post_processor = tokenizers.processors.TemplateProcessing("$A </s>", None, [("</s>", 1)])
        transformers.PreTrainedTokenizerFast(
            tokenizer_object=rules, pad_token="<pad>", eos_token="</s>", unk_token="<unk>"
        ).save_pretrained(folders[name])
        model.save_pretrained(folders[name])
    return folders
