"""What candidates are made of: all that a first run on a few training cases shows of the app."""

from collections.abc import Sequence

from msgspec import Struct

from evaltap.compare.prompts import prompts_of
from evaltap.core.case import Case
from evaltap.core.run import Run
from evaltap.core.variant import Variant
from evaltap.optimize.candidates import Candidate, Contract, Shot
from evaltap.optimize.contracts import contract_for
from evaltap.optimize.dspy_program import Program
from evaltap.optimize.examples import answerer, shots_from
from evaltap.optimize.prompts import Agent, Editable, agents_of, prompted_calls
from evaltap.optimize.trials import Seen, Trials
from evaltap.wire import FORMATS

# Few, so that the estimate of a prompt's tokens errs on the large side.
BYTES_A_TOKEN = 3


class Material(Struct):
    train: Sequence[Case]
    seen: list[Seen]
    prompts: list[Editable]
    agents: list[Agent]
    shots: list[Shot]
    contract: Contract | None
    # The bytes that the longest exchange left free in the model's context, if its size is known.
    room: int | None
    program: Program | None

    def variant(self, candidate: Candidate) -> Variant:
        return candidate.variant(self.program.agents if self.program else [agent.when for agent in self.agents])


def gather(trials: Trials, train: Sequence[Case], probe: Run) -> Material:
    """`probe` is a run of the starting prompt on the first training cases."""
    seen = trials.observe(probe, train)
    demands, room = contract_for(trials.suite, train, seen), _room_in_context(probe, seen)
    if program := Program.watch(lambda: trials.replay([each.case for each in seen])):
        contract = Contract(demands) if demands else None
        return Material(train, seen, program.prompts, [], program.shots(train, seen), contract, room, program)
    calls = [call for each in seen for call in prompted_calls(each.trace)]
    sent = [message.text for call in calls for message in FORMATS[call.format].messages(call.request)]
    prompts = [Editable.of(prompt, sent) for prompt in prompts_of(trials.store, probe)]
    if not any(prompt.role == "system" for prompt in prompts):
        prompts.append(Editable("system", "", ""))
    agents = agents_of(prompts, [each.trace for each in seen])
    last = answerer(seen, agents)
    contract = Contract(demands, last.when) if demands and last else None
    return Material(train, seen, prompts, agents, shots_from(train, seen, agents), contract, room, None)


def _room_in_context(probe: Run, seen: Sequence[Seen]) -> int | None:
    sizes = [model.params.get("num_ctx") or model.context_tokens for model in probe.models]
    replies = [call.reply for each in seen for call in each.trace.app_calls]
    used = max(((reply.input_tokens or 0) + (reply.output_tokens or 0) for reply in replies), default=0)
    return min((max(0, size - used) * BYTES_A_TOKEN for size in sizes if isinstance(size, int)), default=None)
