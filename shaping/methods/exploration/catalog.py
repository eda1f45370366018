"""The exploration bonuses and the default scale of each.

``paper_figs.bonus_tuning`` measures those scales.
"""

from typing import Any

from shaping.core.contract import Shaper
from shaping.methods.exploration.counts import Count, EpisodicCount, FirstVisit
from shaping.methods.exploration.deir import DEIR
from shaping.methods.exploration.disagreement import Disagreement
from shaping.methods.exploration.e3b import E3B
from shaping.methods.exploration.etd import ETD
from shaping.methods.exploration.icm import ICM
from shaping.methods.exploration.neighbours import RE3, REVD, RISE
from shaping.methods.exploration.ngu import NGU, PseudoCounts
from shaping.methods.exploration.noveld import NovelD
from shaping.methods.exploration.ride import RIDE
from shaping.methods.exploration.rnd import RND
from shaping.methods.exploration.selmo import SelMo
from shaping.methods.exploration.simhash import SimHash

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
    ETD: {"weight": 0.006, "center": True},
}
