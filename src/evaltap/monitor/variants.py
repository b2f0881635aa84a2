"""The variants that a proxy is asked to apply."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import structs

from evaltap.core.errors import InputError, did_you_mean
from evaltap.core.options import convert
from evaltap.core.variant import Variant
from evaltap.datasets import load_yaml
from evaltap.tap.proxy_arms import Arm

DEFAULT_CANARY_SHARE = 0.1


def read_variants(path: Path) -> tuple[dict[str, Variant], bool]:
    """Those of a suite or of any file with `variants`, and whether the file holds nothing else.

    The rest of a suite is not read, so a proxy needs neither the app nor the cases.
    """
    path = path / ("suite.yaml" if (path / "suite.yaml").exists() else "variant.yaml") if path.is_dir() else path
    document = load_yaml(path)
    if not isinstance(document.data, Mapping) or not document.data.get("variants"):
        raise InputError("There are no `variants` here.", "Name a suite, or the file from `optimize`.", place=str(path))
    try:
        return convert(document.data["variants"], dict[str, Variant]), len(document.data) == 1
    except InputError as error:
        problems = error.under("variants").problems
        placed = (structs.replace(each, place=f"{path}:{document.line_of(each.path)}") for each in problems)
        raise InputError.of(placed) from None


def arms_of(
    variants: Mapping[str, Variant],
    file: str | Path | None,
    variant: str | None,
    canary: str | None,
    share: float | None,
) -> tuple[Arm, Arm | None, float]:
    """The rest, the canary and its share. `file` takes the place of `variants`."""
    if file is not None:
        variants, stands_alone = read_variants(Path(file))
        if variant is None and canary is None:
            if not stands_alone or len(variants) > 1:
                raise InputError("Name the variant to apply.", f"Give --variant or --canary: {', '.join(variants)}.")
            [variant] = variants
    if share is not None and (canary is None or not 0 < share < 1):
        raise InputError("--canary-share goes with --canary, and is between 0 and 1.", "Write 0.1 for 10%.")
    if canary is not None and canary == variant:
        raise InputError("The canary would be the same as the rest.", "Give one of --variant and --canary.")
    for name in filter(None, (variant, canary)):
        if name not in variants:
            fix = did_you_mean(name, variants) if variants else "Name the file that defines it with --variants."
            raise InputError(f"There is no variant `{name}`.", fix)
    rest = Arm(variant, variants[variant]) if variant else Arm()
    return rest, Arm(canary, variants[canary]) if canary else None, share or DEFAULT_CANARY_SHARE
