"""Write the control stream of a candidate model: the base model with covariate effects added."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

from pkvpc.errors import UnsupportedError
from pkvpc.model.model import build_model
from pkvpc.nonmem.code import read_code
from pkvpc.nonmem.code_editing import EditableProblem
from pkvpc.nonmem.control import ControlStream
from pkvpc.nonmem.parameters import prior_count, read_parameters
from pkvpc.refits.covariate_search.code_placement import EffectPlacer, TypicalValueChange
from pkvpc.refits.covariate_search.effects import CandidateEffect

_OUTPUT_RECORDS = ("COVARIANCE", "TABLE", "SCATTERPLOT")
_MAX_NAME = 20  # characters of a variable in NM-TRAN
_UNSUPPORTED_RECORDS = {
    "PRIOR": "NTHETA puts its values right after the THETAs, whereas $THETAP would not",
    "MSFI": "the number of THETAs is fixed by the model specification file",
    "THETAI": "it transforms the THETAs by number",
    "THETAR": "it transforms the THETAs by number",
}


@dataclass(frozen=True, eq=False)
class BaseControlStream:
    """The base model of a covariate search, from which each candidate's control stream is made.

    `data` is the path that the candidates give in ``$DATA``. NONMEM can run them as they are.
    """

    control: ControlStream
    data: str

    def __post_init__(self) -> None:
        problem = self.control.problems[0]
        names = _UNSUPPORTED_RECORDS.keys() - ([] if prior_count(problem, "NTHETA") else ["PRIOR"])
        if unsupported := problem.all(*names):
            record = unsupported[0]
            raise UnsupportedError(
                f"Effects cannot be tested in a model with ${record.name}: "
                f"{_UNSUPPORTED_RECORDS[record.name]}.",
                remedy="Search with a model that lacks it.",
                file=self.control.file,
                line=record.line,
            )
        if not self.n_thetas:
            raise UnsupportedError(
                "The model has no THETAs.", remedy="Declare them in $THETA.", file=self.control.file
            )

    @cached_property
    def placer(self) -> EffectPlacer:
        """The object that finds where in the base model's code an effect belongs."""
        return EffectPlacer(read_code(self.control.problems[0]))

    @cached_property
    def n_thetas(self) -> int:
        return len(read_parameters(self.control.problems[0]).thetas)

    def theta_numbers(self, effects: Sequence[CandidateEffect]) -> dict[CandidateEffect, range]:
        """Assign THETA numbers to each effect, in order, after those of the base model."""
        numbers, first = {}, self.n_thetas + 1
        for effect in effects:
            numbers[effect] = range(first, first := first + effect.df)
        return numbers

    def renumbered(
        self,
        values: Mapping[str, float],
        old: Sequence[CandidateEffect],
        new: Sequence[CandidateEffect],
    ) -> dict[str, float]:
        """Carry estimates over from the model with the `old` effects to that with the `new` ones.

        The THETAs of effects in both models are renumbered, and those of removed effects dropped.
        """
        before, after = self.theta_numbers(old), self.theta_numbers(new)
        names = {f"THETA{n}": "" for numbers in before.values() for n in numbers} | {
            f"THETA{a}": f"THETA{b}"
            for effect in before.keys() & after.keys()
            for a, b in zip(before[effect], after[effect], strict=True)
        }
        return {names.get(name, name): v for name, v in values.items() if names.get(name, name)}

    def control_text(
        self,
        effects: Sequence[CandidateEffect],
        start: Mapping[str, float],
        *,
        output: bool = False,
    ) -> str:
        """Write the control stream of the base model with `effects` added.

        `start` gives initial estimates by parameter name. ``$COVARIANCE``, ``$TABLE`` and
        ``$SCATTERPLOT`` are kept only if `output` is true.
        """
        draft, numbers = EditableProblem(self.control), self.theta_numbers(effects)
        variables = self._variables(effects)
        carried = self._variables(effects, prefix="LOCF_")
        draft.start_from(start)
        draft.add_thetas(
            [
                replace(each, initial=start.get(each.name) or each.initial)
                for effect in effects
                for each in effect.thetas(numbers[effect][0])
            ]
        )
        inserts = []
        for parameter in dict.fromkeys(effect.parameter for effect in effects):
            on_parameter = [effect for effect in effects if effect.parameter == parameter]
            change = TypicalValueChange(
                addends=[variables[each] for each in on_parameter if each.form == "absolute"],
                factors=[variables[each] for each in on_parameter if each.form != "absolute"],
                varies=any(each.covariate.varies for each in on_parameter),
            )
            edits = self.placer.edits(parameter, change)
            for statement, value in edits:
                draft.assign(statement, value)
            code = [
                line
                for each in on_parameter
                for line in each.code(variables[each], numbers[each][0], carried[each])
            ]
            inserts.append((min(self.placer.line_before(each) for each, _ in edits), code))
        for line, code in inserts:
            draft.insert(line, code)
        data = draft.problem.all("DATA")[0].options[0]
        draft.rename(data, data.key, self.data)
        draft.remove(() if output else draft.problem.all(*_OUTPUT_RECORDS))
        added = [f"  {effect.title}, {effect.form}" for effect in effects]
        draft.comment(
            [f"Written by pkvpc from {self.control.file.stem}{', with' if added else ''}", *added]
        )
        self._check_used(draft.control, numbers)
        return draft.text

    def _check_used(self, control: ControlStream, numbers: Mapping[CandidateEffect, range]) -> None:
        """Refuse an effect that changes no prediction, since it would seem merely insignificant."""
        thetas = build_model(control).graph.leaves("THETA") if numbers else {}
        for effect, (number, *_) in numbers.items():
            if number not in thetas or not thetas[number].is_live:
                raise UnsupportedError(
                    f"The effect of {effect.title} would change no prediction.",
                    remedy="Name a parameter that the model uses, and each under one name only.",
                    file=self.control.file,
                )

    def _variables(
        self, effects: Sequence[CandidateEffect], prefix: str = ""
    ) -> dict[CandidateEffect, str]:
        """Choose an unused variable name for each effect, such as CL_WT."""
        taken, found = set(re.findall(r"\w+", self.control.text.upper())), {}
        for effect in effects:
            stem = "_".join(effect.pair).removeprefix("MU_").lstrip("0123456789_") or "EFFECT"
            stem = (prefix + stem)[: _MAX_NAME - 2]
            names = (stem + (str(n) if n > 1 else "") for n in count(1))
            found[effect] = next(name for name in names if name not in taken)
            taken.add(found[effect])
        return found
