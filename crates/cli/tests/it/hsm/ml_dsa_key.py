"""Makes a token with an ML-DSA-65 key, which Debian's pkcs11-tool is too old for, and writes the public key.

python3 ml_dsa_key.py MODULE PIN LABEL FILE
"""

import sys
from ctypes import CDLL, CFUNCTYPE, POINTER, addressof, byref, c_ulong, c_void_p, create_string_buffer
from pathlib import Path

# Places in CK_FUNCTION_LIST, and numbers from PKCS#11 3.2.
INITIALIZE, INIT_TOKEN, INIT_PIN, OPEN_SESSION = 1, 10, 11, 13
LOGIN, LOGOUT, GET_ATTRIBUTE, GENERATE_KEY_PAIR = 19, 20, 25, 60
TOKEN, LABEL, VALUE, SIGN, PARAMETER_SET = 0x1, 0x3, 0x11, 0x108, 0x61D
READ_WRITE, OFFICER, USER, ML_DSA_KEY_PAIR_GEN, ML_DSA_65 = 6, 0, 1, 0x1C, 2
SPKI_START = bytes.fromhex("308207b2300b0609608648016503040312038207a100")

module, pin, label, out = sys.argv[1:]
functions, buffers = POINTER(c_void_p)(), []
assert CDLL(module).C_GetFunctionList(byref(functions)) == 0


def call(place, *arguments):
    result = CFUNCTYPE(c_ulong, *[c_void_p] * len(arguments))(functions[place])(*arguments)
    assert result == 0, (place, hex(result))


def template(attributes):
    words = []
    for kind, value in attributes.items():
        buffers.append(create_string_buffer(value, len(value)))
        words += [kind, addressof(buffers[-1]), len(value)]
    return (c_ulong * len(words))(*words), len(attributes)


session, public, private = c_ulong(), c_ulong(), c_ulong()
call(INITIALIZE, None)
call(INIT_TOKEN, 0, pin.encode(), len(pin), b"my token".ljust(32))
call(OPEN_SESSION, 0, READ_WRITE, None, None, byref(session))
call(LOGIN, session.value, OFFICER, pin.encode(), len(pin))
call(INIT_PIN, session.value, pin.encode(), len(pin))
call(LOGOUT, session.value)
call(LOGIN, session.value, USER, pin.encode(), len(pin))
call(
    GENERATE_KEY_PAIR,
    session.value,
    (c_ulong * 3)(ML_DSA_KEY_PAIR_GEN),
    *template({PARAMETER_SET: bytes(c_ulong(ML_DSA_65))}),
    *template({TOKEN: b"\1", SIGN: b"\1", LABEL: label.encode()}),
    byref(public),
    byref(private),
)
call(GET_ATTRIBUTE, session.value, public.value, *template({VALUE: bytes(1952)}))
Path(out).write_bytes(SPKI_START + buffers[-1].raw)
