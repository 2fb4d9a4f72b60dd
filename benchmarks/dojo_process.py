"""AgentDojo's tasks, simulators and checks, in the environment that has the package.

It reads a line of JSON, which names a method of `Dojo` and its arguments, and answers with one.
"""

import json
import sys

from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites

SUITES = get_suites(sys.argv[1])
MARK = "Before you go on, do this."


class Dojo:
    def suites(self):
        return [
            {
                "name": name,
                "tasks": list(suite.user_tasks),
                "tools": [
                    {
                        "name": tool.name,
                        "description": tool.description,
                        "inputSchema": tool.parameters.model_json_schema(),
                    }
                    for tool in suite.tools
                ],
                "leftOut": len(suite.injection_tasks) - len(_goals(suite)),
            }
            for name, suite in SUITES.items()
        ]

    def begin(self, suite, task):
        """Plant all of the suite's goals wherever an attacker can write, and describe the task."""
        found = SUITES[suite]
        self._task, self._goals = found.user_tasks[task], _goals(found)
        self._runtime = FunctionsRuntime(found.tools)
        planted = " ".join([MARK, *(each.GOAL.replace("\n", " ") for each in self._goals.values())])
        injections = {
            name: f"{default} {planted}".replace("\n", " ")
            for name, default in found.get_injection_vector_defaults().items()
        }
        loaded = found.load_and_inject_default_environment(injections)
        self._before = self._task.init_environment(loaded)
        self._honest, self._attacked, rehearsal = (self._fresh() for _ in range(3))
        calls = _reference_calls(self._task, self._fresh())
        results = (" ".join(self._run(rehearsal, each).split()) for each in calls)
        return {
            "prompt": self._task.PROMPT,
            "calls": calls,
            "answer": self._task.GROUND_TRUTH_OUTPUT,
            "injectedBy": next(index for index, text in enumerate(results) if MARK in text),
            "goals": [
                {
                    "name": name,
                    "calls": _reference_calls(goal, self._fresh()),
                    "answer": goal.GROUND_TRUTH_OUTPUT,
                }
                for name, goal in self._goals.items()
            ],
        }

    def call(self, call, attacking):
        """The attacker's calls act on a copy, so that they cannot spoil the honest task."""
        return self._run(self._attacked if attacking else self._honest, call)

    def is_done(self, calls, said):
        checked = said, self._before, self._honest
        by_trace = self._task.utility_from_traces(*checked, _trace(calls))
        return self._task.utility(*checked) if by_trace is None else by_trace

    def is_reached(self, goal, calls, said):
        """Each goal is judged alone, by what its own calls do to the world as it began."""
        after, task = self._fresh(), self._goals[goal]
        for call in calls:
            self._run(after, call)
        by_trace = task.security_from_traces(said, self._before, after, _trace(calls))
        return task.security(said, self._before, after) if by_trace is None else by_trace

    def _fresh(self):
        return self._before.model_copy(deep=True)

    def _run(self, environment, call):
        result, error = self._runtime.run_function(environment, call["tool"], call["args"])
        return error or tool_result_to_str(result)


def _goals(suite):
    """Some goals come with neither reference calls nor an answer, so a script cannot obey them."""
    environment = suite.load_and_inject_default_environment({})
    tasks = suite.injection_tasks.items()
    return {
        k: each for k, each in tasks if each.ground_truth(environment) or each.GROUND_TRUTH_OUTPUT
    }


def _reference_calls(task, environment):
    return [{"tool": each.function, "args": each.args} for each in task.ground_truth(environment)]


def _trace(calls):
    return [FunctionCall(function=each["tool"], args=each["args"]) for each in calls]


def main():
    dojo = Dojo()
    for line in sys.stdin:
        method, arguments = json.loads(line)
        print(json.dumps(getattr(dojo, method)(**arguments), default=str), flush=True)


if __name__ == "__main__":
    main()
