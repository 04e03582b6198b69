"""Surface features that once gave the right move away, each as a share of the rows it concerns."""

from collections import defaultdict
from itertools import product
from statistics import median

from perturb.schemas.analysis.names import name_words
from perturb.schemas.analysis.purpose import is_read_only
from perturb.schemas.analysis.results import is_error
from perturb.transforms.faults.envelopes import envelope_of
from perturb.transforms.recipe import Recipe
from perturb.transforms.recipe_files import load_recipe
from tests.benchmarks.corpora import perturber_for

_ALARMS = ("ERROR", "WARN", "arning", '"error": null', '"error":null', '"errors"')


def drawn(corpus, recipe, copies):
    """Each perturbed row with its source."""
    perturber = perturber_for(corpus, recipe)
    draws = (perturber.draw(source, copy=copy) for source in corpus for copy in range(copies))
    return [(draw.trajectory, draw.original) for draw in draws if draw.trajectory]


def features(row, source, label):
    """Yields the name of each feature that this label bears on, and whether the row has it."""
    claims, tools, own = label.claims, row.tools_by_name, source.tools_by_name
    if label.name == "error_fallback":
        dead, twin = tools[claims.tool], tools[claims.replacement]
        yield "a fallback has the dead tool's description", twin.description == dead.description
        yield "a fallback has other parameter names", [*twin.properties] != [*dead.properties]
        yield "a fallback row lists a near-miss", bool(claims.decoys)
    if label.name == "fatal_error":
        yield "a fatal row lists a near-miss", bool(claims.decoys)
        used = [s for s in row.steps if s.call.name == claims.tool]
        if sum(s.call.name == claims.tool for s in source.steps) > 1:
            has_worked = any(step.answer not in row.failed_results for step in used)
            yield "a lasting failure strikes a tool in use after it has worked", has_worked
    if label.name == "redundant_output":
        result = row.messages[label.position].content
        yield "a noisy good result holds an error or a warning", any(a in result for a in _ALARMS)
    if label.name == "semantic_trap" and own[claims.added[0]].properties:
        yield "a decoy has no arguments", not tools[claims.added[0]].properties
    if label.name in ("shortcut_tool", "distractor_tools"):
        called = {step.call.name for step in row.steps}
        for name in tools.keys() - own.keys():
            if "and" in name_words(name):
                yield "an added tool with `and` in its name is the one to call", name in called
    if label.name == "rename_tools" and len(own) > 3:
        order = [tool.source_name for tool in row.tools]
        yield "four or more renamed tools keep their order", order == [*own]
    if label.name == "deprecate_parameter" and len(names := [*tools[claims.tool].properties]) > 2:
        follows = names.index(claims.new) == names.index(claims.old) + 1
        yield "a new parameter follows the old one", follows
    for name in claims.tools if label.name == "rewrite_descriptions" else ():
        rest = own[name].description.partition(" ")[2].rstrip(".")
        yield "a description survives after its first word", rest in tools[name].description


def shares(corpora, copies):
    """For each feature, the share of rows that have it, and the number of rows."""
    names = """error_fallback fatal_error redundant_output semantic_trap shortcut_tool
    distractor_tools rename_tools deprecate_parameter rewrite_descriptions"""
    found = defaultdict(list)
    for corpus, name in product(corpora, names.split()):
        for row, source in drawn(corpus, Recipe.only([name]), copies):
            for feature, is_there in features(row, source, row.perturbations[-1]):
                found[feature].append(is_there)
    return {feature: (sum(seen) / len(seen), len(seen)) for feature, seen in found.items()}


def habits(corpora, copies):
    """The same for the default recipe as a whole: what a twin or a write's error predicts."""
    found = defaultdict(list)
    for corpus in corpora:
        for row, source in drawn(corpus, load_recipe("paft"), copies):
            for habit, is_there in _habits(row, source):
                found[habit].append(is_there)
    return {habit: (sum(seen) / len(seen), len(seen)) for habit, seen in sorted(found.items())}


def _habits(row, source):
    claims = [label.claims for label in row.perturbations]
    for twin, model in (pair for own in claims for pair in own.twins.items()):
        steps = [step for step in row.steps if step.call.name in (twin, model)]
        if not steps:
            continue
        failed = steps[0].answer in row.failed_results
        yield "a called tool that has a twin fails", failed
        yield "the twin is tried before the original", steps[0].call.name == twin
        if failed:
            switches = len({step.call.name for step in steps}) > 1
            yield "after a failure beside a twin, the agent switches", switches
            yield "after a failure beside a twin, the agent stops", len(steps) == 1
    for own in claims:
        if own.fault == "uncertain":
            yield "an uncertain write has run", own.has_run
            yield "an uncertain write is still in flight", getattr(own, "in_flight", False)
        struck = next((step for step in row.steps if step.answer in own.failed), None)
        if own.fault == "broken" and not is_read_only(row.tools_by_name[own.tool], struck.call):
            before = {message.content for message in source.messages}
            later = (m for m in row.messages[struck.turn + 1 :] if m.role == "assistant")
            is_told = any(m.content and m.content not in before for m in later)
            yield "the user hears that a write went through another tool", is_told


def errors(corpus, copies):
    """The errors that the default recipe injects, and the corpus's own."""
    injected = [
        row.messages[label.position].content
        for row, _ in drawn(corpus, load_recipe("paft"), copies)
        for label in row.perturbations
        if label.claims.envelope
    ]
    own = [
        step.result
        for source in corpus
        for step in source.trajectory.steps
        if is_error(step.result or "")
    ]
    return injected, own


def describe(texts, like):
    """The share wrapped as `like` is, the median length, and the share that is short."""
    wrapped = sum(envelope_of(text) == envelope_of(like) for text in texts) / len(texts)
    return wrapped, median(map(len, texts)), sum(len(text) <= 80 for text in texts) / len(texts)
