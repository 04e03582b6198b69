"""Looks for tells in the shipped recipes: python -m tests.benchmarks.tells

A logistic regression sees only ids, spacing and envelopes. It is scored by AUC on sources that it
was not trained on, so 0.5 means that these say nothing.
"""

import re
import zlib
from collections import defaultdict

import numpy as np

from perturb.schemas import jsontext
from perturb.schemas.analysis.results import spacing_of
from perturb.schemas.call_ids import recycled_ids
from perturb.schemas.identity import stable_hash
from perturb.schemas.rows import message_dict
from perturb.transforms import Perturber, load_recipe
from tests.benchmarks.corpora import available, sources
from tests.benchmarks.shortcuts import describe, errors, habits, shares

RECIPES = ("paft", "paft-paper", "noisy-agent", "open-world")
_WIDTH = 1024
_FOLDS = 4


def call_features(row, step):
    """A call's id, and how it and its arguments are stored. Its place would give a retry away."""
    call_id, message = step.call.id, row.messages[step.turn]
    prefix, _, body = call_id.rpartition("_")
    others = [s.call.id for s in row.steps if s is not step]
    yield from (f"prefix {prefix}", f"length {len(body)}")
    yield f"shares its length {any(len(other) == len(call_id) for other in others)}"
    yield from (f"stored key {key}" for key in message_dict(message))
    yield f"spaced {': ' in jsontext.dumps(dict.fromkeys(step.call.arguments))}"
    if (
        body.isdigit() and len(body) < 5
    ):  # a counter only gives an edit away where it is out of step
        place = row.steps.index(step)
        yield f"in step {int(body) - place == int(row.steps[0].call.id.rpartition('_')[2])}"
        return
    for name, test in (("digits", str.isdigit), ("upper", str.isupper), ("lower", str.islower)):
        yield f"{name} {round(5 * sum(map(test, body)) / len(body))}"
    yield from (f"first {body[0]}", f"last {body[-1]}", f"whole {body}")


def envelope_features(text):
    """An error's wrapping, less its sentence, code and exception, which tell the situation."""
    yield f"spacing {spacing_of(text)}"
    parsed = jsontext.container(text)
    if parsed is not None:
        yield from {f"key {jsontext.keys_of(path)}" for path, _ in jsontext.leaves(parsed)}
    else:
        yield "opens " + re.match(r"java|[A-Za-z]*", text)[0]
    yield f"lines {min(text.count(chr(10)) + text.count(chr(92) + 'n'), 8)}"
    yield from (f"has {mark}" for mark in ("Traceback", "at com.", "DEBUG", "INFO") if mark in text)


def examples(recipe, corpus, copies, plant=False):
    """Two lists of (source id, features, label): injected calls, and fatal errors."""
    perturber = Perturber(load_recipe(recipe), recycled_ids=recycled_ids(corpus))
    calls, errors = [], defaultdict(dict)
    for number, source in enumerate(corpus):
        for copy in range(copies):
            row = perturber.draw(source, copy=copy + number * copies).trajectory
            for label in row.perturbations if row else ():
                if "failed" not in label.detail:
                    continue
                struck = next(step for step in row.steps if step.answer == label.position)
                fault = label.detail["fault"]
                if fault not in ("fatal", "unknown_outcome"):
                    again = next(step for step in row.steps if step.turn > struck.turn)
                    planted = ["prefix retry"] if plant else []
                    calls.append((source.source_id, [*call_features(row, struck)], 0))
                    calls.append((source.source_id, [*call_features(row, again), *planted], 1))
                if "envelope" in label.detail:
                    text = row.messages[label.position].content
                    if plant and fault == "fatal":
                        text = jsontext.dumps({"fatal": text})
                    site = (source.source_id, jsontext.dumps(struck.call.arguments))
                    kind = "fatal" if fault == "fatal" else "other"
                    if fault in ("fatal", "transient") or recipe == "paft-paper":
                        errors[site].setdefault(kind, [*envelope_features(text)])
    pairs = [
        (site[0], found[kind], int(kind == "fatal"))
        for site, found in errors.items()
        if len(found) == 2
        for kind in found
    ]
    return calls, pairs


def auc(rows):
    """Cross-validated, with all rows of a source in one fold."""
    features = np.zeros((len(rows), _WIDTH), np.float32)
    for index, (_, names, _) in enumerate(rows):
        features[index, [zlib.crc32(name.encode()) % _WIDTH for name in names]] = 1
    features = features[:, features.any(axis=0)]
    labels = np.array([label for _, _, label in rows])
    folds = np.array([stable_hash(source) % _FOLDS for source, _, _ in rows])
    scores = np.zeros(len(rows))
    for fold in range(_FOLDS):
        x, y = features[folds != fold], labels[folds != fold]
        weights = np.zeros(x.shape[1])
        for _ in range(200):
            weights -= x.T @ (1 / (1 + np.exp(-x @ weights)) - y) / len(y) + 1e-3 * weights
        scores[folds == fold] = features[folds == fold] @ weights
    positive, negative = scores[labels == 1][:, None], scores[labels == 0][None, :]
    return float((positive > negative).mean() + (positive == negative).mean() / 2)


def main():
    corpus = [source for name in available() for source in sources(name)]
    print("| recipe | injected call against the source's | fatal error against recoverable |")
    print("|---|--:|--:|")
    for recipe, plant in [*((name, False) for name in RECIPES), ("paft", True)]:
        found = examples(recipe, corpus, 12, plant)
        cells = (
            f"{auc(rows):.2f} ({len(rows) // 2:,} pairs)" if rows else "no refusals"
            for rows in found
        )
        print(f"| `{recipe}`{' with a planted tell' * plant} |", " | ".join(cells), "|")
    print("\n| feature | share | rows |\n|---|--:|--:|")
    corpora = [*map(sources, available())]
    for feature, (share, rows) in (shares(corpora, 2) | habits(corpora, 2)).items():
        print(f"| {feature} | {share:.0%} | {rows:,} |")
    print("\n| errors on tau airline | in its envelope | median length | 80 or fewer |")
    print("|---|--:|--:|--:|")
    injected, own = errors(sources("tau airline"), 12)
    for name, found in (("its own", own), ("injected", injected)):
        wrapped, length, short = describe(found, own[0])
        print(f"| {name} ({len(found):,}) | {wrapped:.0%} | {length:.0f} | {short:.0%} |")


if __name__ == "__main__":
    main()
