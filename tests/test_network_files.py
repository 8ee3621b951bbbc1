"""Network files that other programs read and write."""

import gzip
import os
import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyagrum
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import random_network

import bncore as bn

pytestmark = pytest.mark.filterwarnings("ignore:this format")

SUFFIXES = [".bif", ".bifxml", ".net", ".xdsl"]
needs_data = pytest.mark.skipif(not os.environ.get("BNCORE_DATA"), reason="needs the real data: set BNCORE_DATA")


def pair(labels, name="A"):
    """A parent with these labels, and its child."""
    weights = np.arange(1.0, len(labels) + 1)
    tables = {name: weights / weights.sum(), "child": np.c_[1 / weights, 1 - 1 / weights]}
    return bn.Network(bn.DAG([name, "child"], [(name, "child")]), {name: labels, "child": ["y", "n"]}, tables)


def assert_same(found, net):
    assert found.dag == net.dag
    for node, labels in net.states.items():
        assert found.states[node].tolist() == labels.tolist()
        assert found.tables[node].tobytes() == net.tables[node].tobytes()


def with_parents_reversed(path):
    """pyAgrum takes an XDSL table's parents in the opposite order to GeNIe's."""
    text = re.sub("(?<=<parents>)[^<]+", lambda found: " ".join(found[0].split()[::-1]), path.read_text("utf-8"))
    (copy := path.with_stem("reversed")).write_text(text, "utf-8")
    return copy


def assert_pyagrum_agrees(path, net):
    """`net` has the names and labels that are in the file."""
    if path.suffix == ".xdsl" and b"aGrUM" not in path.read_bytes():
        path = with_parents_reversed(path)
    theirs = pyagrum.loadBN(str(path))
    assert set(theirs.names()) == set(net.dag.nodes)
    for node, table in net.tables.items():
        assert list(theirs.variable(node).labels()) == net.states[node].tolist()
        axes = list(reversed(theirs.cpt(node).names))
        family = [*net.dag.parents[node], node]
        assert set(axes) == set(family)
        assert np.allclose(theirs.cpt(node).toarray().transpose([*map(axes.index, family)]), table, rtol=0, atol=1e-6)


def as_others_see(path):
    """The network in a file that we wrote, without the comments that give its spellings back."""
    bare = path.with_stem("bare")
    bare.write_bytes(path.read_bytes().replace(b"respelled ", b""))
    return bn.read_network(bare)


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, suffix=".bif", **options):
        (tmp_path / f"a{suffix}").write_bytes(text.encode() if isinstance(text, str) else text)
        return bn.read_network(tmp_path / f"a{suffix}", **options)

    return write_and_read


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("name", list(bn.datasets.networks()))
def test_shipped_networks_survive_each_format_and_pyagrum_reads_them(tmp_path, name, suffix):
    net = bn.datasets.network(name)
    net.export(path := tmp_path / f"a{suffix}")
    assert_same(bn.read_network(path), net)
    assert_pyagrum_agrees(path, as_others_see(path))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_what_pyagrum_writes_is_read(tmp_path, suffix):
    pyagrum.initRandom(1)
    theirs = pyagrum.fastBN("z{u|v|w}->c{yes|no}<-a{p|q}->d{k|l|m|n}<-c;z->d;alone{s|t}")
    pyagrum.saveBN(theirs, str(path := tmp_path / f"a{suffix}"))
    assert_pyagrum_agrees(path, bn.read_network(path))


@pytest.mark.parametrize("name", ["asia", "child", "alarm", "hailfinder"])
def test_the_repository_s_files_are_the_shipped_networks(name):
    folder = Path(find_spec("pgmpy").origin).parent / "utils" / "example_models"
    assert_same(bn.read_bif(folder / f"{name}.bif.gz"), bn.datasets.network(name))


def test_an_xdsl_table_has_its_last_parent_changing_fastest_as_in_genie(tmp_path):
    """GeNIe 5 saves ASIA's dyspnoea in this order, and Lauritzen and Spiegelhalter (1988) print the probabilities."""
    states = '<state id="no"/><state id="yes"/>'
    roots = "".join(f'<cpt id="{n}">{states}<probabilities>.5 .5</probabilities></cpt>' for n in ("either", "bronc"))
    cells = "<parents>either bronc</parents><probabilities>.9 .1 .2 .8 .3 .7 .1 .9</probabilities>"
    (path := tmp_path / "a.xdsl").write_text(
        f'<smile><nodes>{roots}<cpt id="dysp">{states}{cells}</cpt></nodes></smile>'
    )
    net = bn.read_network(path)
    assert net.query("dysp", {"either": "no", "bronc": "yes"})["yes"] == pytest.approx(0.8)
    assert net.query("dysp", {"either": "yes", "bronc": "no"})["yes"] == pytest.approx(0.7)


def test_pgmpy_reads_our_files_and_takes_our_networks(tmp_path):
    from pgmpy.readwrite import BIFReader, XDSLReader

    net = random_network(3, density=0.3)
    net.write_bif(tmp_path / "a.txt")
    assert_same(bn.read_bif(tmp_path / "a.txt"), net)
    net.export(tmp_path / "a.xdsl")
    assert max(map(len, net.dag.parents.values())) > 1
    for reader in (BIFReader(str(tmp_path / "a.txt")), XDSLReader(str(tmp_path / "a.xdsl"))):
        theirs = reader.get_model()
        assert all(theirs.get_cpds(cpd.variable) == cpd for cpd in net.to_pgmpy().get_cpds())


@needs_data
@pytest.mark.parametrize("name", ["sprinkler.bif", "alarm.net", "benefits.xdsl", "dog.bifxml"])
def test_real_files_are_read_as_pyagrum_reads_them(tmp_path, name):
    (path := tmp_path / name).write_bytes((Path(os.environ["BNCORE_DATA"]) / "networks" / name).read_bytes())
    assert_pyagrum_agrees(path, bn.read_network(path))


@needs_data
def test_real_files_that_pyagrum_refuses():
    folder = Path(os.environ["BNCORE_DATA"]) / "networks"
    with pytest.raises(ValueError, match="line 12: the variable 'group_action' declares 2 states, but lists 4"):
        bn.read_network(folder / "urn.bif")
    # This ALARM was estimated from a sample of another edition, which shares these tables with ours.
    found, alarm = bn.read_network(folder / "javabayes_alarm.bif"), bn.datasets.network("alarm")
    assert {(parent.upper(), child.upper()) for parent, child in found.dag.arcs} == set(alarm.dag.arcs)
    for node in ("BP", "CO", "SaO2", "Shunt"):
        assert np.allclose(found.tables[node], alarm.tables[node.upper()], atol=0.1)


@pytest.mark.parametrize("suffix", [".BIF", ".bif.gz", ".xmlbif", ".xml", ".net.gz", ".xdsl.GZ"])
def test_other_suffixes_and_compression(tmp_path, suffix):
    net = random_network(3, density=0.2)
    net.export(tmp_path / f"a{suffix}")
    assert_same(bn.read_network(tmp_path / f"a{suffix}"), net)


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"must end in one of \.bif.*save"):
        pair(["a"]).export(tmp_path / "a.bn")
    with pytest.raises(ValueError, match=r"bn\.load"):
        bn.read_network(tmp_path / "a.bn")
    assert not list(tmp_path.iterdir())


AWKWARD = [
    "up to 30",
    "over 30 to 45.5",
    "(other)",
    'CTA "L" TRAIN',
    "a, b",
    "a_b",
    "<5",
    "-1.5",
    "1e5",
    "table",
    "é",
    "北",
]
AWKWARD += ["", " a", "a//b", "5%", "a -- b", "<&>", "{x};", "two\nlines", "10", "2"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("name", ["Primary Type", "2019", "node", "variable", "CHILD", "Größe (m²)"])
def test_awkward_labels_come_back_and_pyagrum_reads_their_respellings(tmp_path, name, suffix):
    net = pair(AWKWARD, name)
    with pytest.warns(UserWarning, match="respelled"):
        net.export(path := tmp_path / f"a{suffix}")
    assert_same(bn.read_network(path), net)
    assert_pyagrum_agrees(path, as_others_see(path))


def test_the_rule_for_respelling(tmp_path):
    spelled = {"up to 30": "up_to_30", "a b": "a_b_2", "a_b": "a_b", ">=7.5": "ge_7_5", "-1.5": "minus_1_5"}
    spelled |= {"5-12": "x5_12", "12+": "x12_plus", "Café": "Cafe", "北": "u5317", "table": "table_2", "": "x"}
    pair(list(spelled), "Primary Type").export(tmp_path / "a.bif")
    assert as_others_see(tmp_path / "a.bif").states["Primary_Type"].tolist() == list(spelled.values())


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=40)
@given(labels=st.lists(st.text(), min_size=1, max_size=5, unique=True), name=st.text().filter("child".__ne__))
def test_any_text_survives(tmp_path_factory, suffix, labels, name):
    net = pair(labels, name)
    net.export(path := tmp_path_factory.getbasetemp() / f"any{suffix}")
    assert_same(bn.read_network(path), net)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_labels_that_are_not_text_become_text_and_stay_apart(tmp_path, suffix):
    with pytest.warns(UserWarning, match="read back as text"):
        pair([False, True]).export(tmp_path / f"a{suffix}")
    assert bn.read_network(tmp_path / f"a{suffix}").states["A"].tolist() == ["False", "True"]
    pair([1, "1"]).export(tmp_path / f"a{suffix}")
    assert bn.read_network(tmp_path / f"a{suffix}").states["A"].nunique() == 2


BIF = """network n {
}
variable z { type discrete [ 2 ] { u, v }; }
variable a { type discrete [ 2 ] { p, q }; }
variable c { type discrete [ 2 ] { yes, no }; }
probability ( z ) { table 0.5, 0.5; }
probability ( a ) { table 0.5, 0.5; }
probability ( c | z, a ) {
  (u, p) 0.1, 0.9;
  (v, p) 0.2, 0.8;
  (u, q) 0.3, 0.7;
  (v, q) 0.4, 0.6;
}"""
NET = """net { node_size = (80 40); HR_Desc = "50% {of}; it"; }
node z { label = "Z"; states = ("u" "v"); }
discrete node a { states = ("p" "q"); }
node c { states = ("yes" "no"); }
potential (z) { data = (0.5 0.5); }
potential (a |) { data = (0.5 0.5); experience = 10; }
potential (c | z a) {
  data = (((0.1 0.9)   % z=u a=p
           (0.3 0.7))  % z=u a="q
          ((0.2 0.8) (0.4 0.6)));
}"""
XMLBIF = """<?xml version="1.0"?>
<BIF VERSION="0.3"><NETWORK><NAME>n</NAME>
<VARIABLE TYPE="nature"><NAME>z</NAME><OUTCOME>u</OUTCOME><OUTCOME>v</OUTCOME></VARIABLE>
<VARIABLE><NAME> a </NAME><OUTCOME>p</OUTCOME><OUTCOME>q</OUTCOME></VARIABLE>
<VARIABLE><NAME>c</NAME><OUTCOME>yes</OUTCOME><OUTCOME>no</OUTCOME></VARIABLE>
<DEFINITION><FOR>z</FOR><TABLE>0.5 0.5</TABLE></DEFINITION>
<DEFINITION><FOR>a</FOR><TABLE>0.5 0.5</TABLE></DEFINITION>
<DEFINITION><FOR>c</FOR><GIVEN>z</GIVEN><GIVEN>a</GIVEN>
<TABLE>0.1 0.9 0.3 0.7 <!-- z = v --> 0.2 0.8 0.4 0.6</TABLE></DEFINITION>
</NETWORK></BIF>"""
XDSL = """<smile version="1.0" id="n"><nodes>
<cpt id="z"><state id="u"/><state id="v"/><probabilities>0.5 0.5</probabilities></cpt>
<cpt id="a"><state id="p"/><state id="q"/><probabilities>0.5 0.5</probabilities></cpt>
<cpt id="c"><state id="yes"/><state id="no"/><parents>z a</parents>
<probabilities>0.1 0.9 0.3 0.7 0.2 0.8 0.4 0.6</probabilities></cpt>
</nodes></smile>"""
TEXTS = dict(zip(SUFFIXES, [BIF, XMLBIF, NET, XDSL], strict=True))
C_GIVEN_A_AND_Z = [[[0.1, 0.9], [0.2, 0.8]], [[0.3, 0.7], [0.4, 0.6]]]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", " \n\n"])
def test_parents_need_not_be_in_name_order(read, suffix, ending):
    net = read(TEXTS[suffix].replace("\n", ending).encode("utf-8-sig"), suffix)
    assert net.tables["c"].tolist() == C_GIVEN_A_AND_Z


SOUND_BIF = {
    "a default row": BIF.replace("(v, p)", "default"),
    "a default for a root": BIF.replace("table", "default"),
    "keywords in the network's name": BIF.replace("network n", 'network "a probability {of} variable;"'),
    "a keyword as its name": BIF.replace("network n", "network probability"),
    "quoted labels with spaces": re.sub(r"\bu\b", '"up to; (30), // or so"', BIF),
    "bare labels with spaces": re.sub(r"\bu\b", "up to 30", BIF),
    "keywords as labels": re.sub(r"\bu\b", "property", re.sub(r"\bv\b", "table", BIF)),
    "comments": "// probability ( x ) {\n" + BIF.replace("0.1,", '0.1, /* a "\n} */'),
    "properties": BIF.replace("{ t", '{ property "at (1; 2)"; property from http://a.b/c ; t'),
    "one line and no commas": BIF.replace("\n", "").replace(",", " "),
    "a whole table": BIF[: BIF.index("(u, p)")] + "table 0.1 0.3 0.2 0.4 0.9 0.7 0.8 0.6; }",
    "tables before variables": BIF[BIF.index("probability") :] + BIF[: BIF.index("probability")],
    "another encoding in a comment": ("// Renée\n" + BIF).encode("cp1252"),
}


@pytest.mark.parametrize("form", SOUND_BIF)
def test_sound_bif_is_read(read, form):
    assert read(SOUND_BIF[form]).tables["c"].tolist() == C_GIVEN_A_AND_Z


def test_quoted_labels_are_kept_as_written(read):
    assert read(SOUND_BIF["quoted labels with spaces"]).states["z"][0] == "up to; (30), // or so"


@pytest.mark.parametrize(("encoding", "advice"), [("cp1252", "cp1252"), ("utf-16", "utf-16")])
def test_another_encoding_must_be_named(read, encoding, advice):
    content = BIF.replace("yes", "sí").encode(encoding)
    with pytest.raises(ValueError, match=f"encoding='{advice}'"):
        read(content)
    assert read(content, encoding=advice).states["c"][0] == "sí"


def test_numbered_and_deterministic_nodes(read):
    for values, labels in [("1 2.5", ["1", "2.5"]), ("0 5 9", ["0 to 5", "5 to 9"])]:
        assert (
            list(read(NET.replace('("u" "v");', f'("" ""); state_values = ({values});'), ".net").states["z"]) == labels
        )
    copy = '<deterministic id="d"><state id="s"/><state id="t"/><parents>z</parents>'
    copy += "<resultingstates>t s</resultingstates></deterministic></nodes>"
    assert read(XDSL.replace("</nodes>", copy), ".xdsl").tables["d"].tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("suffix", "old", "new", "message"),
    [
        (".bif", "(v, q)", "(u, p) 0.5, 0.5; (v, q)", r"line 8: the row \(u, p\) of 'c' is given twice"),
        (".bif", "(v, q)", "(u, p)", r"the row \(u, p\) of 'c' is given twice"),
        (".bif", "(v, q) 0.4, 0.6;", "", r"'c' has no row \(v, q\)"),
        (".bif", "probability ( a )", "probability ( z )", "the table of 'z' is given twice"),
        (".bif", "table 0.5, 0.5;", "table 0.5, 0.5; table 0.1, 0.9;", "line 6: for 'z', the entry 'table' is given"),
        (".bif", "(u, p)", "table 1 1 1 1 0 0 0 0; (u, p)", "'c' has both"),
        (".bif", "variable a", "variable z", "the variable 'z' is given twice"),
        (".bif", "table 0.5, 0.5", "table 1", "line 6: the table of 'z' has 1 number"),
        (".bif", "table 0.5, 0.5", "default 0.5", "line 6: the table of 'z' has 1 number"),
        (".bif", "0.2, 0.8", "0.5", r"the row \(v, p\) of 'c' has 2 state\(s\) and 1 number"),
        (".bif", "(v, p)", "(v)", r"the row \(v\) of 'c' has 1 state"),
        (".bif", "0.8;", "0.8", "of 'c' has"),
        (".bif", "[ 2 ] { u", "[ 3 ] { u", "line 3: the variable 'z' declares 3 states, but lists 2"),
        (".bif", "yes, no", "yes, yes", "the states of 'c' must be one or more distinct"),
        (".bif", "0.3,", "0.3x,", "line 8: the table of 'c' holds what is not a number.*0.3x"),
        (".bif", "0.3,", "nan,", "the probabilities of 'c' given a = q, z = u"),
        (".bif", "0.3,", "0.5,", "the probabilities of 'c' given a = q, z = u"),
        (".bif", "variable a", "@variable a", "line 4: '@variable a"),
        (".bif", "variable a", "variabel a", "line 4: 'variabel'"),
        (".bif", "(v, p)", "@(v, p)", "in the table of 'c', is not a row"),
        (".bif", "(v, p)", "(v, P)", "'c' names 'P', which is not a state of 'a'"),
        (".bif", "z, a )", "z, b )", "the table of 'c' names 'b'"),
        (".bif", "z, a )", "z, z )", "the table of 'c' names 'z' twice"),
        (".bif", "probability ( a ) { table 0.5, 0.5; }", "", "'a' has no table"),
        (".bif", "( z ) { table", "( z | c ) { default", "cycle"),
        (".bif", BIF, "", "it declares no nodes"),
        (".bif", BIF, "a,b\n1,2\n", "line 1"),
        (".net", "(0.4 0.6)", "", "the table of 'c' has 6 number"),
        (".net", "potential (a |)", "potential (z)", "the potential of 'z' is given twice"),
        (".net", "experience = 10", "data = (1 0)", "line 6: for 'a', the attribute 'data' is given twice"),
        (".net", "data = (0.5 0.5); e", "e", "line 6: the potential of 'a' has no data"),
        (".net", "discrete node", "continuous node", "line 3: 'continuous node a' is not a discrete chance node"),
        (".net", "node z", "decision z", "line 2: 'decision z'"),
        (".bifxml", "<FOR>a", "<FOR>z", "the table of 'z' is given twice"),
        (".bifxml", "<GIVEN>a</GIVEN>", "", "the table of 'c' has 8 number"),
        (".bifxml", "<TABLE>0.5 0.5</TABLE>", "", "the definition of 'z' has 0 <table>"),
        (".bifxml", "nature", "decision", "'z' is a decision node"),
        (".bifxml", XMLBIF, XDSL, "outermost element is <smile>"),
        (".xdsl", 'id="a"', 'id="z"', "the node 'z' is given twice"),
        (".xdsl", "</nodes>", '</nodes><extensions><genie app="aGrUM 9.0"/></extensions>', "save it as .bifxml"),
        (".xdsl", "z a", "z b", "the table of 'c' names 'b'"),
        (".xdsl", "cpt", "noisymax", "'z' is a noisymax node"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unsound_file_is_refused_by_node_or_line(read, suffix, old, new, message):
    with pytest.raises(ValueError, match=rf"cannot read .*a\{suffix}: .*{message}"):
        read(TEXTS[suffix].replace(old, new), suffix)


def test_a_default_row_cannot_ask_for_a_table_past_the_limit(read):
    parents = [f"p{i}" for i in range(45)]
    text = "".join(f"variable {name} {{ type discrete [2] {{a, b}}; }}\n" for name in [*parents, "c"])
    with pytest.raises(ValueError, match=r"the table of 'c' has .* cells; the limit is"):
        read(text + f"probability (c | {', '.join(parents)}) {{ default 0.5 0.5; }}")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_cut_is_refused_and_no_lost_character_gives_another_kind_of_error(read, suffix):
    text = TEXTS[suffix]
    for place in range(len(text)):
        with pytest.raises(ValueError, match="cannot read"):
            read(text[:place], suffix)
        try:
            net = read(text[:place] + text[place + 1 :], suffix)
        except ValueError:
            continue
        assert len(net.dag.arcs) == 2
    with pytest.raises(ValueError, match="not a whole gzip file"):
        read(gzip.compress(text.encode())[:-9], f"{suffix}.gz")
