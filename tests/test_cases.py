import shutil
from pathlib import Path

import andes
import pmutwin
import pytest
from pmutwin import PmutwinError
from pmutwin_simulator.catalog import load_grid

from tests.services import shared


@pytest.fixture
def kundur():
    shutil.copy(andes.get_case("kundur/kundur_full.dyr"), "mine.dyr")
    return Path(shutil.copy(andes.get_case("kundur/kundur.raw"), "mine.raw"))


@pytest.mark.parametrize(
    ("record", "named"),
    [
        ("1 'USRMDL' 1 'MYAVR' 4 0 0 2 1 0 1.0 2.0 /", "USRMDL MYAVR"),
        ("1 'WSIEG1' 1 0 0 20 /", "WSIEG1"),
        ("1 'GENSAL' 1 7 0.03 0.035 3 1 1.2 0.8 0.22 0.2 0.16 0.05 0.3 /", "GENSAL .*GENROU"),
        ("1 'SEXS' 1 0.1 10 /", "SEXS record at bus 1 has 4 fields"),
        ("1 'SEXS' 1 0.1 10", "cut short"),
    ],
)
def test_a_record_is_refused_by_name_and_never_dropped_or_swapped(kundur, record, named):
    with kundur.with_suffix(".dyr").open("a") as file:
        file.write(f"\n{record}\n")
    with pytest.raises(PmutwinError, match=named):
        load_grid(kundur)


def test_a_raw_file_needs_its_dyr(kundur):
    kundur.with_suffix(".dyr").unlink()
    with pytest.raises(PmutwinError, match=r"mine\.dyr"):
        load_grid(kundur)


def test_a_case_with_other_models_runs_on_andes_and_says_so(caplog):
    case = andes.get_case("kundur/kundur_ieeest.xlsx")
    assert pmutwin.simulate(case, 7, duration_s=0.05, horizon_s=0.5).stable
    assert "IEEEST" in caplog.text
    with pytest.raises(PmutwinError, match="IEEEST"):
        pmutwin.simulate(case, 7, engine="fast")


def test_an_outside_case_with_unsupported_records_lists_them_all():
    with pytest.raises(PmutwinError, match=r"GENSAL.*EXDC1.*WSIEG1"):
        load_grid(shared("cases/case_ieee39_gridpack.raw"))
