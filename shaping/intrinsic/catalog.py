"""The exploration bonuses by name, each with the scale that it is paid at by default.

``python -m paper_figs.bonus_tuning`` measures those scales.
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

# Settings of ``Scaled``.
SCALES: dict[type[Shaper], dict[str, Any]] = {
    Count: {"weight": 0.005, "normalize": "none"},
    EpisodicCount: {"weight": 0.005, "normalize": "none"},
    FirstVisit: {"weight": 0.005, "normalize": "none"},
    SimHash: {"weight": 0.005, "normalize": "none"},
    ICM: {"weight": 0.005},
    RND: {"weight": 0.005},
    Disagreement: {"weight": 0.005},
    SelMo: {"weight": 0.005},
    RIDE: {"weight": 0.005},
    NovelD: {"weight": 0.005},
    PseudoCounts: {"weight": 0.005},
    NGU: {"weight": 0.005},
    RE3: {"weight": 0.005},
    RISE: {"weight": 0.005},
    REVD: {"weight": 0.005},
    E3B: {"weight": 0.005},
    DEIR: {"weight": 0.005},
}
