"""Small report contents with planted values, and a way to read a page back."""

import base64
import io
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
from nibabel import cifti2
from PIL import Image

from rest2task_app.bids.spaces import Space
from rest2task_app.reports.content import (
    Design,
    ParticipantContent,
    Prediction,
    RunQuality,
    SessionContent,
)
from rest2task_app.signal.grid import VolumeGrid, cifti_grid
from rest2task_app.signal.maps import Contrast
from rest2task_app.signal.mesh import sphere
from rest2task_app.stats.sides import IndexEstimate, Laterality
from rest2task_app.stats.verdict import Verdict, judge

HOSTILE = (
    "</script></style><script>alert(1)</script>\"'><img src=x onerror=alert(2)>{{ 7*7 }}$\\x{$"
)
STORY = Contrast("language", "story", "z")
LEFT_FRONT, RIGHT_BACK = (-40, 24, 8), (32, -40, 8)
RAS = np.array([[8.0, 0, 0, -64], [0, 8, 0, -64], [0, 0, 8, -56], [0, 0, 0, 1]])
MESH = 1002
LATERALITY = Laterality(
    region="language",
    estimate=IndexEstimate(-0.62, -0.91, -0.23, left=0.01, right=0.96),
    side="right",
    reason="Why.",
    curve=np.full(10, -0.5),
    parts={"frontal": IndexEstimate(-0.7)},
    group_curve=np.full(10, 0.9),
    agreement=0.71,
    same_side=0.88,
    training={"left": 17, "bilateral": 2, "right": 1},
)


def volume(affine=RAS):
    """A ball of 8 mm voxels around the origin."""
    grid = VolumeGrid(np.arange(17**3), (17, 17, 17), affine)
    return grid.subset(np.linalg.norm(grid.geometry.points, axis=1) < 62)


def cortex_axis(count=MESH, used=None):
    used = np.flatnonzero(sphere(count)[:, 0] < 60) if used is None else used
    left, right = (
        cifti2.BrainModelAxis.from_surface(used, count, name)
        for name in ("CortexLeft", "CortexRight")
    )
    return left + right


def voxel_axis(name="thalamus_left"):
    mask = np.zeros((17, 17, 17), bool)
    mask[3:7, 5:10, 6:10] = True
    return cifti2.BrainModelAxis.from_mask(mask, name, RAS)


def grayordinates():
    return cifti_grid(cortex_axis() + voxel_axis())


def parcels():
    """The front and the back of each hemisphere, and a block of voxels."""
    axis = cortex_axis()
    front, left = sphere(MESH)[axis.vertex, 1] > 0, np.char.endswith(axis.name, "LEFT")
    parts = {"LF": left & front, "LB": left & ~front, "RF": ~left & front, "RB": ~left & ~front}
    named = [(name, axis[chosen]) for name, chosen in parts.items()]
    return cifti_grid(cifti2.ParcelsAxis.from_brain_models([*named, ("deep", voxel_axis())]))


def space_of(grid):
    return Space("Toy", grid.kind)


def blob(grid, centre, height=6.0, mm=12):
    distance = np.linalg.norm(grid.geometry.points - centre, axis=1)
    return height * np.exp(-0.5 * (distance / mm) ** 2)


def run_quality(frames=40, **changes):
    moved = np.where(np.arange(frames) == 7, 0.9, 0.1)
    return replace(RunQuality("rest_bold.nii.gz", 2.0, moved < 0.5, moved, 0.5, None), **changes)


def person(grid, values, group=None, **changes):
    """One visit with one prediction, whose group map is a third of it and whose SD is 1.5."""
    group = np.nan_to_num(values) / 3 if group is None else group
    prediction = Prediction(STORY, values, group, np.full(grid.size, 1.5), None, None)
    carpet = np.random.default_rng(0).standard_normal((39, 20))
    verdict = Verdict((judge("minutes", 4.0), judge("motion", 0.1)))
    visit = SessionContent(
        "sub-01", [run_quality()], carpet, np.isfinite(values), verdict, [prediction], False
    )
    text = "How it was done.\n\n## References\n\n- First.\n- Second.\n"
    return replace(ParticipantContent("01", text, [visit], grid, space_of(grid)), **changes)


def with_session(content, **changes):
    return replace(content, sessions=[replace(content.sessions[0], **changes)])


def with_prediction(content, **changes):
    return with_session(
        content, predictions=[replace(content.sessions[0].predictions[0], **changes)]
    )


def design(name="sub-01_task-faces", condition="face"):
    block = np.arange(30) // 5 % 2
    matrix = pd.DataFrame({condition: block, "house": 1 - block, "drift": np.linspace(-1, 1, 30)})
    return Design(name, matrix, {f"{condition}VsHouse": np.array([1.0, -1, 0])})


class Page(HTMLParser):
    """The visible text, the tags, the table rows and the pictures of a report."""

    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.rows = html, [], []
        self._parts, self._hidden, self._cell = [], False, None
        self.feed(html)
        self.text = " ".join("".join(self._parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._hidden = tag in ("script", "style")
        self._parts.append(" ")
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self._cell = len(self._parts)

    def handle_endtag(self, tag):
        self._hidden = False
        if tag in ("td", "th"):
            self.rows[-1].append(" ".join("".join(self._parts[self._cell :]).split()))

    def handle_data(self, data):
        if not self._hidden:
            self._parts.append(data.replace("\N{MINUS SIGN}", "-"))

    def named(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]

    def pictures(self, title):
        """The pixels of each panel of a map, by caption."""
        return {
            image["alt"].removeprefix(f"{title}: "): pixels_of(image["src"])
            for image in self.named("img")
            if image["alt"].startswith(f"{title}: ")
        }

    def ends(self, caption):
        """The letters at the left and right of a panel."""
        return re.search(rf"<b>(\w)</b><span>{caption}</span><b>(\w)</b>", self.html).groups()

    def chart(self, alt):
        return next(
            _content(i["src"]).decode() for i in self.named("img") if i["alt"].startswith(alt)
        )

    def check_self_contained(self):
        links = [a[key] for _, a in self.tags for key in ("src", "href", "srcset") if key in a]
        assert links
        assert all(link.startswith(("data:", "#")) for link in links)
        assert not re.search(r"https?://|url\(|@import", self.html)

    def check_inert(self):
        assert "<script>alert" not in self.html
        assert not any(key.startswith("on") for _, attributes in self.tags for key in attributes)
        self.check_self_contained()


def _content(uri):
    return base64.b64decode(uri.partition(",")[2])


def pixels_of(uri):
    return np.asarray(Image.open(io.BytesIO(_content(uri))), int)


def red(pixels):
    """Where a signed map is strongly positive."""
    return (pixels[..., 0] - pixels[..., 2] > 40) & (pixels[..., 1] < 80)


def striped(pixels):
    return pixels[..., 1] - pixels[..., [0, 2]].max(-1) > 100
