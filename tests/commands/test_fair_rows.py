"""What would make a row unlike the others is mended, or said in the table."""

import string

from tests.helpers.commands import clbench, exported, write
from tests.helpers.corpora import write_csv


def write_benchmark(repeated=0):
    words = [a + b for a in string.ascii_lowercase for b in "aeiou"]
    for name, some in (("train", words[:80]), ("test", words[80 - repeated : 120 - repeated])):
        write_csv(f"{name}.csv", [["text", "label"], *([f"{word} x", word[1]] for word in some)])
    write(
        "own.toml",
        '[[tasks]]\nname = "Vowels"\ntrain = "train.csv"\ntest = "test.csv"\ntext = "text"\nlabel = "label"',
    )


def test_a_method_that_leaves_the_encoder_alone_reads_the_frozen_features_in_every_profile(toy_encoder):
    write_benchmark()
    options = f"--benchmark own.toml --methods ncm,slda,steady --seeds 0 --set encoder={toy_encoder}"
    tables = [clbench(f"tables 1 --run {options} --profile {name}").stdout for name in ("quick", "small")]
    quick, small = ([row["average"] for row in exported(f"--profile {name}")] for name in ("quick", "small"))
    assert len(quick) == 3
    assert quick == small
    assert "fine-tuned in fp32, growing head" in tables[1]
    assert ["read the frozen encoder's features: SLDA, NCM, Steady" in one for one in tables] == [False, True]
    assert "also trained on" not in tables[0]


def test_the_caption_says_how_far_a_test_file_overlaps_training(toy_encoder):
    write_benchmark(repeated=4)
    done = clbench(f"tables 1 --run --benchmark own.toml --methods ncm --seeds 0 --set encoder={toy_encoder}")
    assert "Test texts that are also trained on: 10.0% in Vowels." in done.stdout
    assert "10.0% of the test texts of Vowels are also trained on" in done.stderr
