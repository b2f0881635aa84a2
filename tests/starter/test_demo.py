from pathlib import Path

from commandline import evaltap

from evaltap.starter import demo

EXAMPLE = Path(__file__).parents[2] / "examples" / "ablation"


def test_one_suite_rises_another_falls_and_the_gate_fails():
    done = evaltap("demo", "--json")
    up, down = (each["comparison"] for each in done.json["after"])
    assert (done.code, done.json["gate"]["verdict"], up["difference"] > 0 > down["difference"]) == (0, "failed", True)
    assert [each["calls"] for each in done.json["before"] + done.json["after"]] == [{"live": 0, "replayed": 30}] * 4


def test_it_says_whose_replies_they_are_and_its_commands_work(server):
    output = evaltap("demo").stdout
    assert "recorded from smollm2:1.7b" in output
    commands = [line.partition("#")[0].split()[1:] for line in output.splitlines() if line.startswith("  evaltap")]
    codes = [evaltap(*command, env={"OLLAMA_HOST": server.url}).code for command in commands]
    assert ([command[0] for command in commands], len(server.requests)) == (["compare", "init", "run", "run"], 60)
    assert set(codes) <= {0, 1}


def test_its_suites_are_the_ablation_examples():
    folder = Path(demo.__file__).with_name("demo_files")
    copies = [file for file in folder.rglob("*.*") if file.name != "recording.jsonl"]
    assert len(copies) == 4
    assert all(file.read_bytes() == (EXAMPLE / file.relative_to(folder)).read_bytes() for file in copies)
