"""The replies of the operations that no library here looks at closely."""

import json

import pytest
import requests
from harness import MIB, noise


@pytest.fixture
def call(plain, folder):
    """As the superuser. Returns the reply's JSON, `None` if it is empty, or an exception's name."""

    def call(method, name, operation, **parameters):
        reply = requests.request(
            method, plain.link(f"{folder}/{name}", operation), params=parameters
        )
        if not reply.ok:
            return reply.json()["RemoteException"]["exception"]
        return reply.json() if reply.content else None

    return call


def test_rename_says_false_unless_it_has_options(call, folder):
    def rename(source, target, **options):
        return call("PUT", source, "RENAME", destination=f"{folder}/{target}", **options)

    for name in ("f", "g", "d/f"):
        call("PUT", name, "CREATE")
    failures = [("missing", "x"), ("f", "g"), ("f", "no/x"), ("f", "g/x"), ("f", "d"), ("d", "d/x")]
    assert [rename(*pair) for pair in failures] == [{"boolean": False}] * len(failures)
    assert rename("f", "f") == rename("f", "") == rename("g", "d") == {"boolean": True}
    assert rename("f", "d", renameoptions="OVERWRITE") == "IOException"
    assert rename("f", "d/g", renameoptions="NONE") == "FileAlreadyExistsException"
    assert rename("f", "d/g", renameoptions="overwrite") is None
    assert call("DELETE", "d", "DELETE") == "PathIsNotEmptyDirectoryException"
    assert [call("DELETE", "d", "DELETE", recursive=True)["boolean"] for _ in "12"] == [True, False]


def test_attributes_have_three_encodings(call):
    name = {"xattr.name": "USER.a"}
    for sent in ("hi", '"hi"', "0x6869", "0saGk="):
        call("PUT", "", "SETXATTR", flag="CREATE,REPLACE", **name, **{"xattr.value": sent})
        for encoding, shown in {"text": '"hi"', "hex": "0x6869", "base64": "0saGk="}.items():
            found = call("GET", "", "GETXATTRS", encoding=encoding, **name)
            assert found == {"XAttrs": [{"name": "user.a", "value": shown}]}
    assert json.loads(call("GET", "", "LISTXATTRS")["XAttrNames"]) == ["user.a"]
    assert call("PUT", "", "SETXATTR", flag="CREATE", **name) == "IOException"
    assert call("PUT", "", "REMOVEXATTR", **name) is None
    assert call("GET", "", "GETXATTRS", **name) == "XAttrNotFoundException"


def test_quotas_are_set_and_lifted_separately(call):
    call("PUT", "", "SETQUOTA", namespacequota=1, storagespacequota=MIB)
    call("PUT", "", "SETQUOTABYSTORAGETYPE", storagetype="ssd", storagespacequota=7)
    assert call("PUT", "d", "MKDIRS") == "NSQuotaExceededException"
    call("PUT", "", "SETQUOTA", namespacequota=-1)
    usage = call("GET", "", "GETQUOTAUSAGE")["QuotaUsage"]
    assert (usage["quota"], usage["spaceQuota"], usage["fileAndDirectoryCount"]) == (-1, MIB, 1)
    assert usage["typeQuota"] == {"SSD": {"consumed": 0, "quota": 7}}


def test_blocks_are_located_joined_and_cut(call, plain, folder):
    for name in "ab":
        plain.run("-put", "-", f"{folder}/{name}", stdin=noise(MIB + 5))
    assert call("POST", "a", "CONCAT", sources=f"{folder}/b") is None
    assert call("POST", "a", "TRUNCATE", newlength=MIB + 9) == {"boolean": True}
    assert call("POST", "a", "TRUNCATE", newlength=9 * MIB) == "HadoopIllegalArgumentException"
    blocks = call("GET", "a", "GETFILEBLOCKLOCATIONS", offset=MIB)["BlockLocations"][
        "BlockLocation"
    ]
    assert [(it["offset"], it["length"]) for it in blocks] == [(MIB, 5), (MIB + 5, 4)]
    assert blocks[0]["hosts"] == ["127.0.0.1"] * 3
    assert blocks[0]["topologyPaths"] == [f"/default-rack/{it}" for it in blocks[0]["names"]]
    located = call("GET", "a", "GET_BLOCK_LOCATIONS", length=1)["LocatedBlocks"]
    assert [it["block"]["numBytes"] for it in located["locatedBlocks"]] == [MIB]
    assert located["lastLocatedBlock"]["startOffset"] == MIB + 5


def test_the_cluster_describes_itself(call, plain):
    assert call("GET", "", "GETSERVERDEFAULTS")["FsServerDefaults"]["blockSize"] == MIB
    status = call("GET", "", "GETSTATUS")["FsStatus"]
    assert status["capacity"] >= status["remaining"] > 0
    plain.run("-mkdir", "-p", "/user/tess/.Trash")
    assert call("GET", "", "GETTRASHROOTS") == {"Paths": []}
    roots = call("GET", "", "GETTRASHROOTS", allusers=True)["Paths"]
    assert [root["path"] for root in roots] == ["/user/tess/.Trash"]


@pytest.mark.parametrize(
    "method, query",
    [
        ("PUT", "MKDIRS&permission=2000"),
        ("PUT", "SETPERMISSION&permission=rwx"),
        ("PUT", "CREATE&replication=0"),
        ("PUT", "CREATE&createflag=nonsense"),
        ("PUT", "SETTIMES&accesstime=-2"),
        ("PUT", "SETOWNER"),
        ("PUT", "SETACL&aclspec=junk"),
        ("PUT", "RENAME&destination=relative"),
        ("PUT", "SETXATTR&xattr.name=user.a&xattr.value=0xZ&flag=CREATE"),
        ("POST", "TRUNCATE"),
        ("GET", "CHECKACCESS&fsaction=read"),
        ("GET", "GETFILECHECKSUM&algorithm=sha1"),
    ],
)
def test_a_malformed_parameter_is_a_bad_argument(call, method, query):
    assert call(method, "", query) == "IllegalArgumentException"
