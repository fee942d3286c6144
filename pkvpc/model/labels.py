"""Choose a label for each parameter, and check that its comment agrees with the code."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pkvpc.formatting import listed
from pkvpc.model.comments import (
    Comment,
    read_comment,
    untransformed,
    without_transformation,
    written_name,
)
from pkvpc.model.parameter import Parameter, Role
from pkvpc.nonmem.parameters import Declared

ERROR_LABELS = {
    "proportional": "Proportional error",
    "additive": "Additive error",
    "log-additive": "Additive error on the log scale",
}
# For each scale that a comment can state, the forms in the code that agree with it.
_AGREES = {
    "log": ("log", "lognormal", "log-additive", "proportional", "boxcox", "scaled"),
    "logit": ("logit", "scaled"),
    "proportional": ("proportional", "log-additive", "lognormal", "scaled"),
    "additive": ("additive", "log-additive", "logit", "scaled"),
}


def label_parameters(
    declared: Sequence[Declared], roles: Mapping[str, Role], *, symbols: Mapping[str, str]
) -> tuple[Parameter, ...]:
    """Combine each parameter's declaration and role into a labelled `Parameter`.

    The label is taken from the comment, else from a symbolic name, else from the code, and else it
    is NONMEM's name. `symbols` holds the symbolic names that ``$ABBR REPLACE`` gives.
    """
    done: dict[str, Parameter] = {}
    owned = {
        (d.kind, base_name(name)) for d in declared if (name := _expected_name(d, roles[d.name]))
    }
    for each in sorted(declared, key=lambda each: each.is_covariance):
        done[each.name] = _parameter(each, roles[each.name], symbols, done, owned)
    uses = Counter((p.kind, p.label) for p in done.values() if not p.same_as)
    return tuple(
        replace(p, label=f"{p.label} ({p.condition or p.name})")
        if p.label_source == "code" and uses[p.kind, p.label] > 1
        else p
        for p in (done[each.name] for each in declared)
    )


def _parameter(
    declared: Declared,
    role: Role,
    symbols: Mapping[str, str],
    done: Mapping[str, Parameter],
    owned: set[tuple[str, str]],
) -> Parameter:
    is_variance, number = declared.kind != "THETA", declared.index[0]
    comment = read_comment(declared.comment, number=number, is_variance=is_variance)
    expected = _expected_name(declared, role)
    if expected and _names_another(comment.label, expected, declared.kind, owned):
        remark = f"The comment says {comment.label}, but in the code it belongs to {expected}."
        role, comment = replace(role, remark=remark), Comment()
    elif is_variance and expected and _names_several(comment.label, declared.kind, owned):
        comment = Comment()
    elif remark := _disagreement(comment, role, declared.kind):
        # A label that claims the wrong scale would misname the value beside it.
        is_neutral = read_comment(comment.label, number=0).scale is None
        role, comment = replace(role, remark=remark), comment if is_neutral else Comment()
    comment, written = _split(comment, expected), written_name(declared.comment, number=number)
    label, source = next(
        (label, source)
        for label, source in [
            (comment.label, "comment"),
            (declared.symbol or symbols.get(declared.name), "name"),
            (_from_code(declared, role, done), "code"),
            (declared.name, "index"),
        ]
        if label
    )
    is_transformed = not is_variance and role.scale != "natural" and not role.note
    if role.eta_scale and source == "comment" and re.match(r"(?i)(LN|LOG)\W", label):
        label, source = _from_code(declared, role, done) or label, "code"
    if is_transformed:
        comment, names = without_transformation(comment), sorted(name for _, name in owned)
        written = untransformed(written, names)
        if source != "code" and base_name(label) != base_name(expected or ""):
            label = untransformed(label, names)
        if not label:
            from_code = _from_code(declared, role, done)
            label, source = (from_code, "code") if from_code else (declared.name, "index")
    is_fraction = role.form in ("logit", "proportional", "log-additive") and role.limits[1] == 1
    has_unit = (
        role.scale == "additive" if is_variance else not (is_fraction and comment.unit == "%")
    )
    return Parameter(
        **vars(role),
        name=declared.name,
        kind=declared.kind,
        index=declared.index,
        label=label,
        label_source=source,  # type: ignore[arg-type]
        unit=comment.unit if has_unit else None,
        description=comment.description,
        written=written,
        initial=declared.initial,
        lower=declared.lower,
        upper=declared.upper,
        fixed=declared.fixed,
        same_as=declared.same_as,
    )


def _expected_name(declared: Declared, role: Role) -> str | None:
    """Return the variable, such as CL, that the parameter's comment is expected to name."""
    names_one = role.panel in ("structural", "between-subject", "between-occasion")
    return role.variable if names_one and not (declared.same_as or role.eta_scale) else None


def _names_another(label: str, expected: str, kind: str, owned: set[tuple[str, str]]) -> bool:
    """Whether a comment's `label` names another variable than the `expected` one.

    It does if it names one that another parameter of this `kind` has (`owned`), or confuses a
    clearance with a volume.
    """
    said, own = base_name(label), base_name(expected)
    families = {name.rstrip("0123456789") for name in (said, own)}
    return said != own and ((kind, said) in owned or families == {"CL", "V"})


def _names_several(label: str, kind: str, owned: set[tuple[str, str]]) -> bool:
    """Whether a label is that of a whole block, as ``IIV_CL_V`` is."""
    whole = base_name(label)
    parts = set(re.split(r"[ _,-]+", whole))
    return len(parts) > 1 and (kind, whole) not in owned and all((kind, p) in owned for p in parts)


def _split(comment: Comment, variable: str | None) -> Comment:
    """Take the words that follow a variable's name for its description: ``FZO zero-order part``."""
    match = re.fullmatch(
        r"(\w+) (?:\(([a-z]{3,} [a-z ]+)\)|([a-z-]{4,} [a-z]{4}\D*))", comment.label
    )
    if not match or comment.description or base_name(match[1]) != base_name(variable or ""):
        return comment
    return replace(comment, label=match[1], description=match[2] or match[3])


def base_name(name: str) -> str:
    """Strip common prefixes and suffixes from a name: ``POP_CL/F`` and ``IIV TVCL`` give CL."""
    return re.sub(
        r"^(?:(?:POP|TV|IIV|BSV|[IB]OV(?:\d+(?=[ _.-]))?|ETA)[ _.-]*)+(?=.)|/F$", "", name.upper()
    )


def _disagreement(comment: Comment, role: Role, kind: str) -> str:
    """Return a note if the comment states another scale than the code uses, and otherwise ""."""
    forms = [role.scale, (role.residual or "").partition(" ")[0]]
    about_error = comment.scale in ("proportional", "additive")
    if comment.scale is None or role.note or role.scale == "covariance" or role.covariates:
        return ""
    if role.eta_scale:
        forms.append(role.eta_scale)
    if kind == "THETA" and about_error and not role.residual:
        return ""
    if kind == "THETA" and not about_error and role.residual:
        forms = [role.scale, "log" if role.residual.startswith("log") else ""]
    if any(form in _AGREES[comment.scale] for form in forms):
        return ""
    found = role.residual if about_error and role.residual else role.scale
    return f"The comment says {comment.scale}, but in the code it is {found}."


def _from_code(declared: Declared, role: Role, done: Mapping[str, Parameter]) -> str | None:
    """Make a label from the parameter's role in the code, such as ``IIV CL`` or ``WT on V``."""
    if declared.is_covariance:
        pair = [done[f"{declared.kind}({n},{n})"] for n in reversed(declared.index)]
        if all(each.label_source == "index" for each in pair):
            return None
        names = [each.variable for each in pair]
        distinct = all(names) and names[0] != names[1]
        return "–".join(each.variable or "" if distinct else each.label for each in pair)
    if role.panel == "residual" and not role.covariates:
        return ERROR_LABELS.get(role.form, role.variable)
    if role.covariates:
        changed = listed(role.shared_by) if role.shared_by else role.variable
        return f"{listed(role.covariates)} on {changed}" if changed else None
    if role.level and role.variable:
        return f"Between-{role.level} variability of {role.variable}"
    if (declared.kind == "OMEGA" or role.eta_scale) and role.variable:
        name = f"{'IOV' if role.panel == 'between-occasion' else 'IIV'} {role.variable}"
        return f"SD of {name}" if role.eta_scale else name
    return role.variable
