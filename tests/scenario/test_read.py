import pytest

from recstress import Refusal
from recstress.scenario.overrides import Overrides
from recstress.scenario.read import built_ins, read_scenario
from recstress.secret import conceal
from support.commands import cli, scenario_file


def read(tmp_path, text, **overrides):
    (tmp_path / "s.toml").write_text(text)
    return read_scenario("s.toml", Overrides(**overrides))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[load]\nrtae = 5", "load: unknown key 'rtae'; did you mean rate?"),
        ("[load]\nrate = -5", "load.rate: must be greater than 0"),
        ("[load]\nrate = nan", "load.rate"),
        ("[load]\nrate = true", "rate cannot be true or false"),
        ("[load]\nrate = 1e9", "load.rate: must be less than or equal to 500000"),
        ("[load]\nduration = 10", 'load.duration: 10 has no unit; write "10ms" or "10s"'),
        ("[load]\nduration = 10s", 'write duration = "10s"'),
        ("[load]\nduration = '8d'", "at most 7 days"),
        ("[load]\nshape = 'dirunal'", "did you mean diurnal?"),
        ("[load]\ndays = 3", 'days has no effect with shape = "constant"'),
        ("[mix]\nimpression = 0", "every weight is 0"),
        ("[[faults]]\nkind = 'reset'\nshare = 10", "for 10% write 0.1"),
        ("[[faults]]\nkind = 'latency'", "needs the key latency"),
        ("[[faults]]\nkind = 'reset'\nfrom = '20s'", "the run ends at 10s"),
        ("[[faults]]\nkind = 'reset'\ntarget = 'recenci'", "did you mean recency?"),
        ("[[targets]]\nurl = 'localhost:80'", "is no HTTP address"),
        ("[[targets]]\nalgorithm = 'georec'\n[[targets]]\nalgorithm = 'georec'", "2 are named 'georec'"),
        ("[targets]\nalgorithm = 'georec'", "write [[targets]]"),
        ("[gates]\np101 = '1s'", "no percentile"),
        ("[gates.flags]\nshrot = 0.1", "did you mean short?"),
        ("x = " + "[" * 5000 + "]" * 5000, "nest at most 32 deep"),
        ("", "the file is empty"),
        ("#" * 2**21, "at most 1 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(tmp_path, text, message):
    with pytest.raises(Refusal) as refusal:
        read(tmp_path, text)
    assert str(refusal.value).startswith("s.toml: ")
    assert message in str(refusal.value)


def test_a_mistake_exits_2_before_any_load(tmp_path, mock):
    server = mock()
    cli("run", scenario_file(tmp_path, load={"rtae": 1}, targets=[{"url": server.url}]), "--out", "run", status=2)
    assert not server.accepted
    assert not (tmp_path / "run").exists()


def test_as_people_type_it(tmp_path):
    typed = read(
        tmp_path,
        '\ufeffGive-Up = "1 min 30 s"\r\n[LOAD]\r\nShape = "Ramp"\r\n[gates]\r\nerror_rate = '
        '"2%"\r\np99.9 = "0.1S"\r\n',
    )
    assert (typed.give_up, typed.load.shape, typed.gates.error_rate) == (90, "ramp", 0.02)
    assert typed.gates.percentiles == {"p99.9": 0.1}


def test_flags_override_the_file(tmp_path):
    text = "[load]\nshape = 'steps'\nsteps = [{rate = 10, duration = '1s'}, {rate = 100, duration = '3s'}]"
    scenario = read(
        tmp_path, text, seed=9, rate=500, duration="8s", targets=["a=http://127.0.0.1:1/?x=y", "georec", "georec"]
    )
    assert [(step.rate, step.duration) for step in scenario.load.steps] == [(50, 2), (500, 6)]
    assert [target.name for target in scenario.targets] == ["a", "georec", "georec-2"]
    assert scenario.seed == 9


def test_a_url_moves_a_described_target(tmp_path):
    text = (
        "[[targets]]\nname = 'shop'\nurl = 'http://127.0.0.1:1'\nprotocol = 'http'\nrecommend = {path = "
        "'/', items = '@'}"
    )
    (target,) = read(tmp_path, text, targets=["http://127.0.0.1:2"]).targets
    assert (target.name, target.url, target.protocol) == ("shop", "http://127.0.0.1:2", "http")


@pytest.mark.parametrize("name", built_ins())
def test_a_built_in_says_what_it_reveals_and_survives_the_manifest(name):
    scenario = read_scenario(name)
    assert scenario.description
    assert scenario.model_validate(scenario.public_settings()).settings() == scenario.settings()


def test_a_long_text_is_searched_for_secrets_without_delay():
    """A search that began again at each letter would take minutes."""
    assert conceal("x" * 500_000 + " token=abcd") == "x" * 500_000 + " token=***"


@pytest.mark.parametrize(
    ("line", "home"),
    [('reset = "true"', r"above the line \[targets.recommend\]"), ('assignment = "mirror"', "at the top of the file")],
)
def test_a_key_that_was_added_at_the_end_of_the_file_is_told_where_it_belongs(tmp_path, line, home):
    target = '[[targets]]\nurl = "http://127.0.0.1:1"\nprotocol = "http"\n[targets.recommend]\npath = "/"\nitems = "@"'
    with pytest.raises(Refusal, match=home):
        read(tmp_path, f"{target}\n{line}")
