"""The space of a file, and the choice of one space for a study."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from rest2task_app.bids.names import BidsFile, as_label, parse
from rest2task_app.errors import InputError, UsageError
from rest2task_app.models.card import Card
from rest2task_app.signal import fsaverage
from rest2task_app.signal.grid import Grid, SurfaceGrid

NATIVE = (
    *(None, "T1w", "T2w", "anat", "func", "boldref"),
    *("fsnative", "individual", "scanner", "native"),
)
UNSPECIFIED = "unspecified"  # the template or the task, where no name gave one
KINDS = {  # by extension; any other is a volume's
    "grayordinates": r"\.d\w+\.nii",
    "parcels": r"\.p\w+\.nii|\.tsv",
    "surface": r".*\.gii(\.gz)?",
}
SURFACE_TEMPLATES = ("fs", "onavg", "dhcp")  # how their names start
ADULT_MNI = ("MNI152", "MNI305", "MNIColin", "IXI549", "fsLR", "fsaverage")  # how their names start
FSAVERAGE = {name: f"{round(vertices / 1000)}k" for vertices, name in fsaverage.NAMES.items()}


@dataclass(frozen=True, eq=False)
class Space:
    """Files of equal spaces can be brought onto one grid.

    `res`, `den` and the choice among fsaverage's meshes are only preferences.
    """

    template: str | None
    kind: str  # volume, grayordinates, surface or parcels
    cohort: str | None = None
    seg: str | None = None
    res: str | None = None
    den: str | None = None
    in_table: bool = field(default=False, repr=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Space) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[str | None, ...]:
        return self._family, self.kind, self.cohort, self.seg

    @property
    def _family(self) -> str | None:
        return (
            "fsaverage" if self.kind == "surface" and self.template in FSAVERAGE else self.template
        )

    @classmethod
    def of(cls, file: BidsFile) -> "Space":
        extension = file.get("extension") or ""
        kind = next((k for k, form in KINDS.items() if re.fullmatch(form, extension)), "volume")
        cohort, seg, res, den = map(file.get, ("cohort", "seg", "res", "den"))
        return cls(file.get("space"), kind, cohort, seg, res, den, extension == ".tsv")

    @classmethod
    def of_published(cls, file: BidsFile) -> "Space":
        """Return the space of an atlas or a group map, whose name may give it as `tpl-`."""
        return replace(cls.of(file), template=file.get("space") or file.get("tpl"))

    @classmethod
    def of_model(cls, card: Card) -> "Space":
        return cls(**card.grid.model_dump(exclude={"description", "locations"}))

    @property
    def entities(self) -> dict[str, str | None]:
        """As an output's name has them."""
        details = {"cohort": self.cohort, "seg": self.seg, "res": self.res, "den": self.den}
        return {"space": self.template} | details

    @property
    def label(self) -> str:
        """The template with its cohort, as the name of a transform has it."""
        return "+".join(filter(None, (self.template, self.cohort)))

    @property
    def parts(self) -> list[str]:
        return [f"{key}-{value}" for key, value in [*self.entities.items()][1:] if value]

    def __str__(self) -> str:
        """As `--space` takes it."""
        return ":".join([str(self.template), *self.parts])

    @property
    def is_voxels(self) -> bool:
        """Whether its locations are a template's voxels, or parcels of them."""
        of_surface = str(self.template).startswith(SURFACE_TEMPLATES)
        return self.kind == "volume" or (self.kind == "parcels" and not of_surface)

    @property
    def is_adult_mni(self) -> bool:
        """Whether published MNI coordinates can be put here."""
        return self.template == "MNI" or str(self.template).startswith(ADULT_MNI)

    @property
    def is_second_choice(self) -> bool:
        """Whether tools write it beside a fuller form of the same data."""
        return self.kind == "surface" or self.in_table

    def on(self, grid: Grid) -> "Space":
        """Name the very mesh that a grid has, among those of fsaverage."""
        if not (
            self._family == "fsaverage" and isinstance(grid, SurfaceGrid) and grid.is_fsaverage
        ):
            return self
        name = fsaverage.NAMES[grid.counts[0]]
        return self if self._density == FSAVERAGE[name] else replace(self, template=name, den=None)

    @property
    def _density(self) -> str | None:
        den = self.den or FSAVERAGE.get(str(self.template))
        return f"{round(int(den) / 1000)}k" if den and den.isdigit() else den

    def admits(self, other: "Space") -> bool:
        """Whether a map belongs here. Some tools leave the space out of their names."""
        pairs = zip(self._identity, other._identity, strict=True)
        return all(theirs in (ours, None) for ours, theirs in pairs)

    def converts(self, other: "Space") -> bool:
        """Whether a map of another kind can be brought here: parcellated, or between CIFTI and GIFTI."""
        if self.kind == "parcels":
            possible = other.kind != "parcels" and other.is_voxels == self.is_voxels
        else:
            possible = {self.kind, other.kind} == {"grayordinates", "surface"}
        return possible and self.admits(replace(other, kind=self.kind, seg=None))

    def maps_among(self, files: Sequence[BidsFile]) -> list[BidsFile]:
        """Keep the maps that belong here, or if none does, those that can be converted."""
        own = [file for file in files if self.admits(Space.of(file))]
        return own or [file for file in files if self.converts(Space.of(file))]

    def answers(self, option: str) -> bool:
        """Whether this is a space that `--space` describes."""
        template, parts = _split(option)
        parts_present = {_plain(part) for part in (*self.parts, self.kind)}
        return template == self.template and {_plain(part) for part in parts} <= parts_present

    def described_by(self, option: str) -> "Space":
        """Take the template and the details that `--space` gives. The kind stays."""
        template, parts = _split(option)
        details = dict(part.split("-", 1) for part in parts if "-" in part)
        known = self if self.template in (template, None) else Space(template, self.kind)
        labels = {key: as_label(value) or None for key, value in details.items()}
        return replace(known, template=as_label(template) or None, **labels)  # type: ignore[arg-type]

    def resolution_matches(self, other: "Space") -> bool:
        return _plain(f"-{self.res}") == _plain(f"-{other.res}") and self._density == other._density


def choose_space(
    spaces: Iterable[Space],
    option: str | None,
    where: object,
    maps: Iterable[Space] = (),
    what: str = "run",
    native: Collection[str | None] = (),
) -> Space:
    """Choose the one space of a study, or refuse if there is none or the choice is ambiguous.

    GIFTI surfaces and parcel tables are chosen only where nothing else will do.

    Parameters
    ----------
    spaces
        That of each file to choose among. Messages call one a `what`, and their folder `where`.
    option
        The value of `--space`.
    maps
        That of each task map. A space that has most of them wins.
    native
        The native spaces that will do where no standard one is allowed.
    """
    spaces, maps = list(spaces), list(maps)
    first, first_maps = ([s for s in of if not s.is_second_choice] for of in (spaces, maps))
    if first_maps or not maps:
        with suppress(InputError):
            return _choose(first, option, where, first_maps, what, native)
    return _choose(spaces, option, where, maps, what, native)


def _choose(
    spaces: Sequence[Space],
    option: str | None,
    where: object,
    maps: Sequence[Space],
    what: str,
    native: Collection[str | None],
) -> Space:
    present = ", ".join(sorted({str(s) for s in spaces if s.template not in NATIVE})) or "none"
    allowed = [space for space in spaces if option is None or space.answers(option)]
    candidates = [space for space in allowed if space.template not in NATIVE]
    fallbacks = {space.template for space in allowed if space.template in native}
    if fallbacks and not candidates:
        template = max(fallbacks, key=lambda name: (name in ("T1w", "anat"), str(name)))
        candidates = [space for space in allowed if space.template == template]
    if not candidates:
        raise InputError(
            f"{where} has no {what} in {f'space {option}' if option else 'a standard space'} "
            f"(standard spaces found: {present}). Choose one with --space, or rerun fMRIPrep "
            "with --output-spaces."
        )
    votes = {space: sum(map(space.admits, maps)) for space in set(candidates)}
    if not any(votes.values()):
        votes = {space: sum(map(space.converts, maps)) for space in votes}
    if maps and not any(votes.values()):
        raise InputError(
            f"The task maps are in {_listed(maps)}, but the runs of {where} are in "
            f"{_listed(candidates)}. Compute the maps in a space and kind of grid that the runs "
            "have: nothing is projected between volumes and surfaces."
        )
    best = [space for space, count in votes.items() if count >= max(votes.values()) / 2]
    if len(best) > 1:
        labels = (f"{replace(s, res=None, den=None)}{'' if s.seg else ':' + s.kind}" for s in best)
        raise InputError(
            f"{where} has {what}s in several spaces: {', '.join(sorted(labels))}. "
            "Choose one with --space."
        )
    variants = [space for space in candidates if space == best[0]]
    return max(
        {str(space): space for space in variants}.values(),
        key=lambda v: (
            any(map(v.resolution_matches, maps)),
            sum(map(v.resolution_matches, variants)),
        ),
    )


def _listed(spaces: Iterable[Space]) -> str:
    names = {f"{s if s.template else 'an unnamed space'} ({s.kind})" for s in spaces}
    return ", ".join(sorted(names))


def check_named_space(path: Path, space: Space) -> None:
    """Refuse a mask, atlas or map whose name says that it is in another space."""
    file = parse(path)
    named = Space(file.get("space") or file.get("tpl"), space.kind, file.get("cohort"))
    if not space.admits(named):
        raise InputError(
            f"{path} is in space {named}, but the data are in {space}. "
            "Transform it to that space first; resampling alone would misplace it."
        )


def _split(option: str) -> tuple[str, list[str]]:
    """Split a value of `--space` into its template and parts such as `res-2`."""
    template, *parts = (
        option.removeprefix("space-").replace("+", ":cohort-").replace("_", ":").split(":")
    )
    for part in parts:
        if part.partition("-")[0] not in ("cohort", "seg", "res", "den", *KINDS, "volume"):
            raise UsageError(f"--space {option}: '{part}' is not cohort-, seg-, res- or den-.")
    return template, parts


def _plain(part: str) -> str:
    """`res-02` is `res-2`."""
    key, _, value = part.partition("-")
    return f"{key}-{value.lstrip('0')}"
