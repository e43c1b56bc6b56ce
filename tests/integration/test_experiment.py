"""mixtide run: recipes, protocols, reuse, and what it may write."""

import re
import shutil
import wave
from pathlib import Path

import numpy as np
import pytest
from harness import figures, read, refusal, run, succeed, write
from speakers import kill_in_stage, read_table, write_corpus, write_list

SMALL = "--set ubm.components=8 --set ubm.iterations=3 --set ubm.kmeans-iterations=3"
FEATURES = f"run --protocol data --features data {SMALL} -o out"
AUDIO = f"run --protocol data --audio data {SMALL} -o out"
STAGES = ["ubm", "enroll dev", "score dev", "evaluate"]


@pytest.fixture
def corpus():
    return write_corpus(train=(6, 2), enroll=(4, 2), probe=(4, 3))


@pytest.fixture(scope="module")
def voices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("voices")
    succeed(f"mock {folder} --audio --speakers 6 --utterances 2 --rows 200")
    return folder


@pytest.fixture
def recordings(voices):
    shutil.copytree(voices, "data")
    return {
        name: [row["path"] for row in read_table(f"data/{name}.csv")] for name in ("train", "enroll", "probe")
    }


def redone(line):
    reused = figures(line)["reused_stages"]
    return [stage for stage in STAGES if stage not in reused]


def scores(folder="out"):
    return Path(folder, "scores-dev.csv").read_bytes()


def test_it_equals_its_commands(corpus):
    found = figures(f"{FEATURES} --set score.norm=s --set enroll.relevance=8")
    options = "-k 8 --iterations 3 --kmeans-iterations 3 --tolerance 0 --variance-floor 5e-4 --no-relocate"
    succeed(f"gmm data/train.csv {options} -o ubm.h5")
    for name in ("enroll", "train"):
        succeed(f"enroll ubm.h5 data/{name}.csv --relevance 8 -o {name}.h5")
    cohorts = "--z-cohort data/train.csv --t-cohort train.h5"
    succeed(f"score ubm.h5 enroll.h5 data/probe.csv --norm s {cohorts} -o scores.csv")
    assert Path("ubm.h5").read_bytes() == Path("out/ubm.h5").read_bytes()
    assert Path("scores.csv").read_bytes() == scores()
    assert found["eer"] == figures("evaluate scores.csv")["eer"]


def test_only_what_depends_on_a_change_is_redone(corpus):
    first = figures(FEATURES)
    again = figures(FEATURES, ranks=2)
    assert (first["reused_stages"], again["reused_stages"]) == ([], STAGES)
    assert all(first[name] == again[name] for name in ("eer", "cllr", "rows", "trials", "identified"))
    assert redone(f"{FEATURES} --set enroll.relevance=8") == STAGES[1:]
    assert redone(FEATURES) == STAGES[1:]
    assert redone(f"{FEATURES} --set evaluate.p-target=0.1") == STAGES[3:]
    assert redone(f"{FEATURES} --set score.method=llr") == STAGES[2:]
    assert redone(f"{FEATURES} --set ubm.seed=1") == STAGES
    assert redone(FEATURES) == STAGES
    for name, depending in [("probe", STAGES[2:]), ("enroll", STAGES[1:]), ("train", STAGES)]:
        write(f"data/{name}/1.h5", corpus[name][1][2] + 0.1)
        assert redone(FEATURES) == depending
    Path("data/probe.csv").write_text(Path("data/probe.csv").read_text().replace("s0", "s1", 1))
    assert redone(FEATURES) == STAGES[2:]
    kept = scores()
    Path("out/scores-dev.csv").write_bytes(kept[:100])
    Path("out/speakers-dev.h5").unlink()
    Path("out/.stages/ubm").write_text("damaged")
    assert redone(FEATURES) == STAGES
    assert scores() == kept
    assert redone(f"{FEATURES} --fresh") == STAGES


def test_one_changed_recording(recordings):
    count = sum(map(len, recordings.values()))
    assert figures(AUDIO)["extracted_files"] == count
    shutil.copy(f"data/{recordings['probe'][0]}", f"data/{recordings['probe'][1]}")
    found = figures(AUDIO)
    assert (found["extracted_files"], found["reused_files"]) == (1, count - 1)
    assert found["reused_stages"] == ["features train", "ubm", "enroll dev"]
    assert figures(f"{AUDIO} --set features.cepstra=12")["reused_stages"] == []


def test_same_scores_on_three_ranks_and_after_a_kill_in_each_stage(recordings):
    succeed(AUDIO.replace("-o out", "--threads 1 -o plain"))
    succeed(AUDIO.replace("-o out", "-o three"), ranks=3)
    assert scores("three") == scores("plain")
    for stage in ["features train", "features trials", "EM", "enroll", "score", "evaluate"]:
        shutil.rmtree("out", ignore_errors=True)
        kill_in_stage(AUDIO, stage)
        succeed(AUDIO)
        assert scores() == scores("plain")
        assert not list(Path("out").rglob("*.tmp"))


def test_silent_recordings_are_reported_and_their_trials_fail(recordings):
    for name in ("train", "probe"):
        path = Path("data", recordings[name][0])
        path.write_bytes(path.read_bytes()[:44].ljust(path.stat().st_size, b"\0"))
    for _ in range(2):  # Also when everything is reused.
        found = figures(AUDIO)
        assert (found["skipped"], found["failed"]) == (2, found["models"])
        assert recordings["probe"][0] in Path("out/report.html").read_text()


def test_no_listed_path_leads_out_of_the_folder(recordings):
    shutil.copytree("data", "a/b/lists", ignore=shutil.ignore_patterns("*.wav"))
    rows = read_table("data/probe.csv")
    paths = [
        Path("data", rows[0]["path"]).absolute(),
        f"../data/{rows[1]['path']}",
        rows[2]["path"],
        rows[3]["path"],
    ]
    keys = ["", "", "../../../../escaped", str(Path("absolute").absolute())]
    write_list(
        "a/b/lists/probe.csv",
        "path,key,speaker",
        [[*pair, rows[0]["speaker"]] for pair in zip(paths, keys, strict=True)],
    )
    before = set(Path().rglob("*"))
    assert figures(f"run --protocol a/b/lists --audio data {SMALL} -o a/b/out")["probes"] == 4
    assert all(path.is_relative_to("a/b/out") for path in set(Path().rglob("*")) - before)
    assert (
        figures("scan a/b/lists/probe.csv --root a/b/out/extractor --extension .h5 --by-key")["samples"] == 4
    )


def bobs_layout():
    lists = {
        "train/for_background_model": "train",
        "dev/for_enrolling": "enroll",
        "eval/for_enrolling": "enroll",
        "dev/for_probing": "probe",
        "eval/for_probing": "train",
        "train/for_znorm": "train",
        "train/for_tnorm": "train",
    }
    for name, source in lists.items():
        rows = [[row["path"], "s" + row["speaker"][1:]] for row in read_table(f"data/{source}.csv")]
        write_list(f"protocol/{name}.csv", "path,subject_id", rows)
    return f"run --protocol protocol --features data {SMALL} --set score.norm=s"


def test_dev_and_eval_overlap_or_take_turns_as_memory_allows(corpus):
    line = bobs_layout()
    found = figures(f"{line} --graph graph.dot -o out", ranks=3)
    both = figures("evaluate out/scores-dev.csv --eval out/scores-eval.csv")
    assert (found["eer"], found["eval_hter"]) == (both["eer"], both["eval_hter"])
    graph = Path("graph.dot").read_text()
    node = {name: number for number, name in re.findall(r'(s\d+) \[label="(.*)"', graph)}
    assert f"{node['enroll dev']} -> {node['score dev']}" in graph
    assert f"{node['score dev']} ->" in graph and f"{node['score dev']} -> {node['score eval']}" not in graph

    memory = "1M"  # Each refusal names a cap that gets further.
    while (result := run(f"{line} --memory {memory} -o tight")).status != 0:
        memory = re.search(r"--memory (\d+M) or more", result.err)[1]
    for name in ("scores-dev.csv", "scores-eval.csv"):
        assert Path("tight", name).read_bytes() == Path("out", name).read_bytes()


def test_untidy_lists_and_recipe(corpus):
    succeed(f"{FEATURES} --set enroll.update=means,weights --set score.per-row=no")
    shutil.copytree("data", "mes données")
    for name in ("train", "enroll", "probe"):
        body = Path(f"data/{name}.csv").read_text().replace("path,speaker", "Path,SPEAKER").replace(",", ";")
        Path(f"mes données/{name}.csv").write_bytes(
            f"\ufeffMy list;\n\n{body}\n;\n".replace("\n", "\r\n").encode()
        )
    recipe = "\ufeff[ubm]\ncomponents = 8\niterations = 3\nkmeans_iterations = 3\n"
    recipe += "[Enroll]\nupdate = ['means', 'weights']\n[score]\nper-row = false\n"
    Path("my recipe.toml").write_bytes(recipe.replace("\n", "\r\n").encode())
    succeed(
        [
            "run",
            "--recipe",
            "my recipe.toml",
            "--protocol",
            "mes données",
            "--features",
            "mes données",
            "-o",
            "été 1",
        ]
    )
    assert scores("été 1") == scores()


@pytest.mark.parametrize(
    ("change", "parts"),
    [
        ("--set ubm.componets=4", ["unknown recipe key 'ubm.componets'", "Did you mean ubm.components?"]),
        ("--set ubm.relevance=4", ["Did you mean enroll.relevance?"]),
        ("--set enrol.iterations=4", ["Did you mean enroll.iterations?"]),
        ("--set ubm.number_of_gaussians=4", ["Did you mean ubm.components?"]),
        ("--set features.cepstra=99", ["[features]", "--cepstra"]),
        ("--set seed=4", ["Did you mean ubm.seed?"]),
        ("--set ubm.seed", ["KEY=VALUE"]),
        ("--set ubm.seed=x", ["ubm.seed takes"]),
        ("--set enroll.alpha=2", ["[enroll]", "from 0 to 1"]),
        ("--recipe gmm-defualt", ["Did you mean gmm-default?"]),
        ("--recipe typo.toml", ["typo.toml, line 3", "Did you mean score.norm?"]),
        ("--recipe broken.toml", ["broken.toml, line 2", "not TOML"]),
        ("--audio data", ["either --audio or --features"]),
    ],
)
def test_wrong_recipes_are_refused_before_any_work(change, parts):
    Path("typo.toml").write_text("[score]\n\nnrom = 's'\n")
    Path("broken.toml").write_text("[score]\nnorm = s\n")
    refusal(f"{FEATURES} {change}", *parts, status=2)


def test_a_bad_probe_shows_before_training_or_is_skipped(corpus):
    Path("data/probe/3.h5").unlink()
    result = run(FEATURES)
    assert result.status == 1 and "probe/3.h5" in result.err and "probe.csv" in result.err
    assert not Path("out/ubm.h5").exists()
    write("data/train/0.h5", np.full((5, 7), np.nan))
    found = figures(f"{FEATURES} --on-error skip")
    assert (found["skipped"], found["probes"], found["samples"]) == (2, 11, 11)
    assert all(name in Path("out/report.html").read_text() for name in ("probe/3.h5", "train/0.h5"))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("enroll", "path,speaker\nenroll/0.h5,\n", "has no speaker"),
        ("trials", "model,probe\nnobody,probe/0.h5\n", "no model 'nobody'"),
        ("tnorm", "path\ntrain/0.h5\ntrain/1.h5\n", "has no speaker"),
    ],
)
def test_mistakes_in_lists_show_before_training(corpus, name, text, cause):
    Path(f"data/{name}.csv").write_text(text)
    result = run(f"{FEATURES} --set score.norm=t")
    assert result.status == 1 and f"data/{name}.csv" in result.err and cause in result.err
    assert not Path("out/ubm.h5").exists()


def test_an_unknown_trial_is_passed_over_only_when_asked(recordings):
    model = read_table("data/enroll.csv")[0]["speaker"]
    write_list(
        "data/trials.csv", "model,probe", [[name, recordings["probe"][0]] for name in (model, "nobody")]
    )
    assert "left out 1 trial" in succeed(f"{AUDIO} --on-error skip").err
    assert "no model 'nobody'" in run(AUDIO).err


def test_what_would_mislead_is_refused_removed_or_warned_of(corpus):
    line = f"{bobs_layout()} -o out"
    assert "no effect with --features" in succeed(f"{line} --set features.cepstra=12").err
    refusal(f"{line} --set ubm.init=out/ubm.h5", "would overwrite", status=2)
    shutil.rmtree("protocol/eval")
    succeed(f"{line} --set score.norm=z")
    assert not [path for path in Path("out").iterdir() if "eval" in path.name or "cohort" in path.name]


def test_trials_at_another_rate_are_warned_of(recordings):
    for name in recordings["enroll"] + recordings["probe"]:
        with wave.open(f"data/{name}") as file:
            samples = file.readframes(file.getnframes())
        with wave.open(f"data/{name}", "w") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes(np.frombuffer(samples, np.int16).repeat(2).tobytes())
    assert "features.sample-rate=8000" in succeed(AUDIO).err


def test_unlabelled_probes_are_scored_but_not_evaluated(corpus):
    write_list("data/probe.csv", "path", [[path] for path, _, _ in corpus["probe"]])
    found = figures(FEATURES)
    assert "eer" not in found
    assert len(read_table("out/best-match-dev.csv")) == found["probes"] == 12


def test_a_dry_run_writes_nothing_and_a_stop_resumes(corpus):
    assert figures(f"{FEATURES} --dry-run")["stages"] == ["plan", "scan trials", *STAGES, "report"]
    assert not Path("out").exists()
    result = run(f"{FEATURES} --set ubm.iterations=100000000 --time-limit 1s")
    assert result.status == 75 and "ubm.h5.checkpoint" in result.err
    done = result.err.count("log-likelihood") + 2
    assert "Resuming" in succeed(f"{FEATURES} --set ubm.iterations={done}").err
    assert len(read("out/ubm.h5")["history"]) == done


def test_mock_voices_can_be_told_apart_but_not_always():
    succeed("mock data --audio")
    assert 0.02 < figures("run --protocol data --audio data -o out")["eer"] < 0.2
