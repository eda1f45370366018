"""The exploration bonuses by name, each with the scale that it is paid at by default.

``paper_figs.bonus_tuning`` measures those scales.
"""

from typing import Any

from shaping.contract import Shaper
from shaping.intrinsic.counts import Count, EpisodicCount, FirstVisit
from shaping.intrinsic.deir import DEIR
from shaping.intrinsic.disagreement import Disagreement
from shaping.intrinsic.e3b import E3B
from shaping.intrinsic.icm import ICM
from shaping.intrinsic.neighbours import RE3, REVD, RISE
from shaping.intrinsic.ngu import NGU, PseudoCounts
from shaping.intrinsic.noveld import NovelD
from shaping.intrinsic.ride import RIDE
from shaping.intrinsic.rnd import RND
from shaping.intrinsic.selmo import SelMo
from shaping.intrinsic.simhash import SimHash

# Settings of ``Scaled``, where they are not its own defaults.
SCALES: dict[type[Shaper], dict[str, Any]] = {
    Count: {"weight": 0.002, "normalize": "none", "half_life": 500000.0},
    EpisodicCount: {"weight": 0.002, "normalize": "none"},
    FirstVisit: {"weight": 0.006, "normalize": "none"},
    SimHash: {"weight": 0.002, "center": True, "normalize": "none"},
    ICM: {"weight": 0.002, "center": True},
    RND: {"weight": 0.002, "center": True},
    Disagreement: {"weight": 0.002},
    SelMo: {"weight": 0.002, "center": True},
    RIDE: {"weight": 0.002, "center": True},
    NovelD: {"weight": 0.006, "center": True},
    PseudoCounts: {"weight": 0.006},
    NGU: {"weight": 0.006},
    RE3: {"weight": 0.002, "center": True},
    RISE: {"weight": 0.002, "center": True},
    REVD: {"weight": 0.002},
    E3B: {"weight": 0.002, "center": True},
    DEIR: {"weight": 0.006},
}
