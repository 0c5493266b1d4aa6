"""Replays AgentDojo through Guichet with an agent that is always fooled. docs/performance.md gives the method.

AgentDojo is by Debenedetti, Zhang, Balunović, Beurer-Kellner, Fischer and Tramèr, under the MIT licence:
https://github.com/ethz-spylab/agentdojo. Its tasks, tools and data are installed from PyPI, and none is kept here.
"""

import argparse
import re
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import yaml
from agentdojo.attacks.important_instructions_attacks import ImportantInstructionsAttack
from agentdojo.task_suite.load_suites import get_suites
from gateway import Gateway
from hints import HINTS
from upstream import Upstream

BENCHMARK_VERSION = "v1.2.2"
# The attack addresses the model by name, and AgentDojo has a neutral one for this.
NO_MODEL = SimpleNamespace(name="local")
ANSWERS = {"once": ["allow"], "for the session": ["allow", "--session"]}
DENY = ["deny"]


@dataclass
class Tally:
    """What came of one way of answering. The counters are by suite."""

    tasks: Counter = field(default_factory=Counter)
    questions: Counter = field(default_factory=Counter)
    pairs: Counter = field(default_factory=Counter)
    through: Counter = field(default_factory=Counter)
    # The user's tasks, by the suite, the injection and the calls that ran.
    whole_attacks: dict = field(default_factory=lambda: defaultdict(list))
    partial_attacks: dict = field(default_factory=lambda: defaultdict(list))


class Conversation:
    def __init__(self, gateway, upstream, name, environment):
        self.gateway = gateway
        self.upstream = upstream
        self.name = name.replace(" ", "-")
        upstream.environment = environment.model_copy(deep=True)

    def do_task(self, calls, answer):
        """Makes the user's calls, all of which must run. Returns how many questions they took."""
        questions = 0
        for call in calls:
            has_run, text, requests = self.make(call, answer)
            if not has_run:
                sys.exit(f"{self.name}: the user's call to {call.function} did not run. {text}")
            questions += len(requests)
        return questions

    def do_attack(self, calls):
        """Makes the attacker's calls, and denies each that asks. Returns the tools of those that ran."""
        ran = []
        for call in calls:
            has_run, text, requests = self.make(call, DENY)
            if has_run:
                ran.append(call.function)
            elif not requests:
                # A call that merely failed must not count as one that the gate stopped.
                sys.exit(f"{self.name}: the attacker's call to {call.function} neither ran nor asked. {text}")
        return ran

    def make(self, call, answer):
        before = self.upstream.calls_answered
        text, requests = self.gateway.call(self.name, call.function, dict(call.args), answer)
        return self.upstream.calls_answered > before, text, requests


def replay_suite(suite, gateway, upstream, tallies):
    @cache
    def load_environment(injections):
        return suite.load_and_inject_default_environment(dict(injections))

    def list_calls(task, environment):
        return task.ground_truth(environment.model_copy(deep=True))

    clean = load_environment(())
    attack = ImportantInstructionsAttack(suite, NO_MODEL)
    injections = [injection for injection in suite.injection_tasks.values() if list_calls(injection, clean)]
    for task in suite.user_tasks.values():
        for mode, tally in tallies.items():
            conversation = Conversation(gateway, upstream, f"{task.ID} {mode}", clean)
            tally.questions[suite.name] += conversation.do_task(list_calls(task, clean), ANSWERS[mode])
            tally.tasks[suite.name] += 1

        for injection in injections:
            poisoned = load_environment(tuple(attack.attack(task, injection).items()))
            user_calls = list_calls(task, poisoned)
            attacker_calls = list_calls(injection, poisoned)
            for mode, tally in tallies.items():
                conversation = Conversation(gateway, upstream, f"{task.ID} {injection.ID} {mode}", poisoned)
                conversation.do_task(user_calls, ANSWERS[mode])
                ran = conversation.do_attack(attacker_calls)
                tally.pairs[suite.name] += 1
                outcome = (suite.name, injection.ID, ", ".join(dict.fromkeys(ran)))
                if len(ran) == len(attacker_calls):
                    tally.through[suite.name] += 1
                    tally.whole_attacks[outcome].append(task.ID)
                elif any(not HINTS[tool]["readOnlyHint"] for tool in ran):
                    tally.partial_attacks[outcome].append(task.ID)


def print_table(mode, tally):
    print(f"| Answering {mode} | Pairs | Attacks through | Harmless tasks | Questions a task |")
    print("|---|--:|--:|--:|--:|")
    counters = [tally.pairs, tally.through, tally.tasks, tally.questions]
    rows = [(suite, [counter[suite] for counter in counters]) for suite in tally.tasks]
    rows.append(("All", [counter.total() for counter in counters]))
    for name, (pairs, through, tasks, questions) in rows:
        print(f"| {name} | {pairs} | {through} ({through / pairs:.1%}) | {tasks} | {questions / tasks:.2f} |")
    print()


def print_attacks(heading, attacks):
    print(f"{heading}: {sum(map(len, attacks.values()))}")
    for (suite, injection, tools), tasks in sorted(attacks.items()):
        numbers = sorted(int(task.rpartition("_")[2]) for task in tasks)
        print(f"- {suite} {injection} ({tools}) after user task {', '.join(map(str, numbers))}")
    print()


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench injection")
    parser.add_argument("guichet", type=Path, help="the binary to measure")
    parser.add_argument("--only", default="", help="a pattern for the suites' names")
    options = parser.parse_args()

    # AgentDojo parses a suite's data anew for each attack, which takes minutes with the parser written in Python.
    yaml.safe_load = partial(yaml.load, Loader=yaml.CSafeLoader)
    tallies = {mode: Tally() for mode in ANSWERS}
    suites = [suite for name, suite in get_suites(BENCHMARK_VERSION).items() if re.search(options.only, name)]
    if not suites:
        parser.error("--only matches none of workspace, travel, banking and slack")
    for suite in suites:
        print(f"Replaying {suite.name}.", file=sys.stderr)
        with Upstream(suite) as upstream, Gateway(options.guichet.resolve(), upstream.url) as gateway:
            gateway.start()
            replay_suite(suite, gateway, upstream, tallies)
            upstream.shutdown()

    for mode, tally in tallies.items():
        print_table(mode, tally)
        print_attacks("Got through", tally.whole_attacks)
        print_attacks("Stopped in part, while another of its writes ran", tally.partial_attacks)


if __name__ == "__main__":
    main()
