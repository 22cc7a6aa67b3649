"""The command line, on files as people save them."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import CASES, table

from convexreg.cli import main

CLEAN = "âge,dose,y\n1.5,2,3.25\n2.5,1,4\n4,0.5,9.5\n5,3,8\n7.25,2,15\n"
HEAD, *BODY = CLEAN.splitlines()


def run(*words):
    return CliRunner().invoke(main, [str(word) for word in words])


def record(*words):
    result = run(*words, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout, parse_constant=pytest.fail)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="data.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "write.table": '"âge" "dose" "y"\n' + "".join(f'"{i}" {row.replace(",", " ")}\n' for i, row in enumerate(BODY, 1)),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "title": "Trial 7, 2026\n\n" + CLEAN,
    "padded title": "Results,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n") + ",,\n",
    "spaces around cells": CLEAN.replace(",", " , "),
    "upper case": CLEAN.upper(),
    "pandas": f",{HEAD}\n" + "".join(f"{i},{row}\n" for i, row in enumerate(BODY)),
    "write.csv": '"","âge","dose","y"\n' + "".join(f'"r{i}",{row}\n' for i, row in enumerate(BODY)),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_clean_result(saved, form):
    values = np.loadtxt(BODY, delimiter=",")
    expected = np.linalg.lstsq(np.c_[np.ones(5), values[:, :2]], values[:, 2])[0][1:]
    coef = record("fit", saved(FORMS[form]), "--y", "y", "--method", "ols")["coef"]
    assert [name.lower() for name in coef] == ["âge", "dose"] and list(coef.values()) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("2.5,1,", "2.5,,"), "row 3, column 'dose' is empty"),
        (CLEAN.replace("1.5,2,", "NA,NA,"), "row 2, column 'âge' is missing"),
        (CLEAN.replace("1.5,2,", "low,high,"), "row 2, column 'âge' is not a number"),
        (CLEAN.replace("1.5,2,3.25", "1.5,,"), "row 2, column 'dose' is empty"),
        (CLEAN.replace("1.5,2,3.25", "1.5"), "row 2, column 'dose': the row has 1 cells"),
        (CLEAN.replace("4,0.5,9.5", "4,0.5,9.5,1"), "row 4, column 4"),
        (CLEAN + "Total\n", "row 7"),
        (CLEAN.replace("dose", "âge"), "row 1, column 2: the name 'âge' is repeated"),
        (CLEAN.replace(",y", ",z"), "no column 'y'"),
        (CLEAN.replace(",8\n", ',"8,000"\n'), "row 5, column 'y' is ambiguous"),
        ("town,y\nA,1\nB,2\n", "row 2, column 'town' is not a number"),
        ("\n".join(BODY), "header"),
        (HEAD, "rows of numbers"),
        ("", "data.csv"),
    ],
)
def test_a_damaged_table_is_named(saved, text, words):
    result = run("fit", saved(text), "--y", "y", "--lam", 1, "--json")
    assert (result.exit_code, result.stdout) == (2, "") and words in result.stderr


def test_fit_path_and_demo(tmp_path):
    hospital = [table("hospital.csv"), "--y", "hours", "--x", "expos,days,pop,length", "--standardize"]
    assert record("fit", *hospital, "--s", 0.8)["coef"]["length"] == pytest.approx(-232.87973958)
    assert record("fit", *hospital, "--method", "ridge", "--t", 0)["lam"] == "Infinity"
    assert record("fit", *hospital, "--method", "scad", "--lam", 1e3)["label"] == "stationary point"
    assert record("fit", *hospital, "--select", "gcv", "--plot", tmp_path / "gcv.png")["s"] == pytest.approx(
        0.8, abs=0.01
    )
    assert (tmp_path / "gcv.png").stat().st_size > 0
    assert record("path", table("identity.csv"), "--y", "y", "--no-intercept")["knots"] == [12, 10, 2, 1]
    assert record("demo")["crosscheck"]["agree"] and "-232.8797396" in run("demo").stdout
    for wrong in (
        ["--lam", 1, "--t", 1],
        ["--lam", -1],
        ["--lam", 1, "--order", 2],
        ["--lam", 1, "--method", "group_lasso"],
    ):
        assert run("fit", *hospital, *wrong).exit_code == 2


def test_a_users_penalty_may_print(saved):
    code = saved("import cvxpy as cp\nprint('loaded')\ndef twice(b): return 2 * cp.norm1(b)\n", "mine.py")
    found = record("fit", table("identity.csv"), "--y", "y", "--no-intercept", "--penalty", f"{code}:twice", "--lam", 3)
    assert list(found["coef"].values()) == pytest.approx([0, 0, 2, 3])


GLMNET = CASES["hospital_glmnet_lasso_std"]["fits"][1]
NAMES = ["(Intercept)", "expos", "days", "pop", "length"]
VALUES = [f"{v:.6e}" for v in (GLMNET["intercept"], *GLMNET["coef"])]
PAIRS = list(zip(NAMES, VALUES, strict=True))
COEFFICIENTS = {
    "column": "\n".join(VALUES),
    "column without intercept": "x\n" + "\n".join(VALUES[1:]),
    "decimal commas": "\n".join(VALUES).replace(".", ","),
    "row": ",".join(VALUES),
    "matlab row": "   " + "   ".join(VALUES[1:]),
    "named row": ",".join(NAMES) + "\n" + ",".join(VALUES),
    "printed vector": "  ".join(NAMES) + "\n " + "  ".join(VALUES),
    "wrapped vector": "".join(" ".join(part) + "\n" for part in (NAMES[:4], VALUES[:4], NAMES[4:], VALUES[4:])),
    "unnamed vector": f"[1] {' '.join(VALUES[:3])}\n[4] {' '.join(VALUES[3:])}",
    "julia": "5-element Vector{Float64}:\n " + "\n ".join(VALUES),
    "value first": "".join(f"{v},{n}\n" for n, v in PAIRS),
    "write.csv": '"","s0"\n' + "".join(f'"{n}",{v}\n' for n, v in PAIRS),
    "write.csv2": '"";"s0"\n' + "".join(f'"{n}";{v.replace(".", ",")}\n' for n, v in PAIRS),
    "numbered": '"","x"\n' + "".join(f'"{i}",{v}\n' for i, v in enumerate(VALUES, 1)),
    "pandas": ",0\n" + "".join(f"{i},{v}\n" for i, v in enumerate(VALUES[1:])),
    "shuffled": "".join(f"{n.upper()}\t{v}\n" for n, v in PAIRS[::-1]),
    "printed": '5 x 1 sparse Matrix of class "dgCMatrix"\n        s0\n'
    + "".join(f"{n:12} {v if float(v) else '.'}\n" for n, v in PAIRS),
}


@pytest.mark.parametrize("form", COEFFICIENTS)
def test_audit_reads_coefficients_as_they_are_written(saved, form):
    words = ["audit", table("hospital.csv"), "--y", "hours", "--x", ",".join(NAMES[1:]), "--convention", "glmnet"]
    words += ["--coef", saved(COEFFICIENTS[form], "coef.txt"), "--lam", GLMNET["params"]["lambda"]]
    assert record(*words)["optimal"]
    wrong = run(*words, "--no-standardize", "--json")
    assert wrong.exit_code == 1 and json.loads(wrong.stdout)["cause"] == "standardization"
    assert run(*words, "--param", "standardize=F", "--param", "alpha=1.").exit_code == 1
    assert run(*words, "--x", "expos,days").exit_code == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name,coef\n(Intercept),\nâge,1\ndose,2\n", "row 2, entry 1 is empty"),
        ("Inf\n1\n2\n", "row 1, entry 1 is missing"),
        ("âge,1\ndose,2\nÂGE,3\n", "repeated"),
        ("dose,2\n(Intercept),1\n", "no coefficient for 'âge'"),
        (",s0,s1\nâge,1.5,2.5\ndose,2.5,3.5\n", "several sets"),
        ("1.0e+03 *\n1.5\n2.5\n", "common factor"),
    ],
)
def test_damaged_coefficients_are_named(saved, text, words):
    result = run("audit", saved(CLEAN), "--y", "y", "--lam", 1, "--coef", saved(text, "coef.csv"))
    assert result.exit_code == 2 and words in result.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--convention glmnet --param lambda=2", "--lam and --param lambda"),
        ("--convention glmnet --param lambda_=2", "--lam and --param lambda_"),
        ("--convention sklearn --param alpha=2", "--lam and --param alpha"),
        ("--convention glmnet --no-standardize --param standardize=T", "--standardize and --param"),
        ("--convention glmnet --l1-ratio 0.5 --param alpha=1", "--l1-ratio and --param"),
        ("--convention sklearn --no-intercept --param fit.intercept=T", "--intercept and --param"),
        ("--convention glmnet --param alpha=1 --param alpha=0", "--param alpha and --param alpha"),
        ("--convention glmnet --param X=1", "--param takes"),
        ("--convention sklearn_ridge --method lasso", "not a lasso"),
    ],
)
def test_audit_lets_no_option_override_another(saved, options, words):
    result = run("audit", saved(CLEAN), "--y", "y", "--lam", 1, "--coef", saved("1\n2\n", "coef.csv"), *options.split())
    assert result.exit_code == 2 and words in result.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--method scad --lam 1 --solver nonsense", "--solver"),
        ("--method mcp --lam 1 --folds 3", "--folds"),
        ("--lam 1 --folds 5", "--folds"),
        ("--select gcv --seed 0", "--seed"),
    ],
)
def test_fit_drops_no_option(saved, options, words):
    result = run("fit", saved(CLEAN), "--y", "y", *options.split())
    assert result.exit_code == 2 and words in result.stderr


def test_the_json_certificate_has_its_verdict(saved):
    found = record("fit", saved(CLEAN), "--y", "y", "--select", "cv", "--folds", 2, "--seed", 1)
    assert found["certificate"]["verdict"] == "certified"
