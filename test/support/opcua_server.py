"""asyncua with one tank. Usage: PORT FOLDER [secure].

A line `NAME VALUE TIME QUALITY` added to FOLDER/writes is written to that node, and again after a restart.
A secure server takes only SignAndEncrypt and the user `operator`, and keeps its certificate in FOLDER/server.der.
"""
import asyncio
import sys
from datetime import datetime, timezone
from pathlib import Path

from asyncua import Server, ua
from asyncua.crypto.cert_gen import setup_self_signed_certificate
from asyncua.crypto.permission_rules import User, UserRole
from cryptography.x509.oid import ExtendedKeyUsageOID

port, folder, is_secure = sys.argv[1], Path(sys.argv[2]), len(sys.argv) > 3
START = datetime(2026, 3, 14, 9, 0, tzinfo=timezone.utc)
NODES = {
    "Level": ua.Variant(1.5, ua.VariantType.Double),
    "Temperature": ua.Variant(21.3, ua.VariantType.Float),
    "Total": ua.Variant(-(2**62) - 1, ua.VariantType.Int64),
    "Running": ua.Variant(True, ua.VariantType.Boolean),
    "Label": ua.Variant("north", ua.VariantType.String),
    "Currents": ua.Variant([1, 2, 3], ua.VariantType.Int16),
}


class OneUser:
    def get_user(self, _server, username=None, password=None, certificate=None):
        return User(role=UserRole.User) if (username, password) == ("operator", "open-sesame") else None


async def main():
    server = Server(user_manager=OneUser() if is_secure else None)
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
    if is_secure:
        key, certificate = folder / "server.pem", folder / "server.der"
        uri = server.get_application_uri()
        await setup_self_signed_certificate(key, certificate, uri, "localhost", [ExtendedKeyUsageOID.SERVER_AUTH], {})
        await server.load_certificate(certificate)
        await server.load_private_key(key)
    policy = ua.SecurityPolicyType
    server.set_security_policy([policy.Basic256Sha256_SignAndEncrypt if is_secure else policy.NoSecurity])
    space = await server.register_namespace("urn:plant")
    tank = await server.nodes.objects.add_object(ua.NodeId("Tank", space), "Tank")
    for name, value in NODES.items():
        node = await tank.add_variable(ua.NodeId(f"Tank.{name}", space), name, value)
        await node.write_value(ua.DataValue(value, SourceTimestamp=START))

    done = 0

    async def catch_up():
        nonlocal done
        for line in (folder / "writes").read_text().split("\n")[done:-1]:
            name, value, time, quality = line.split()
            status = ua.StatusCode(getattr(ua.StatusCodes, quality))
            data = ua.DataValue(ua.Variant(float(value), NODES[name].VariantType), status, datetime.fromisoformat(time))
            await server.write_attribute_value(ua.NodeId(f"Tank.{name}", space), data)
            done += 1

    await catch_up()
    async with server:
        print("ready", flush=True)
        while True:
            await asyncio.sleep(0.02)
            await catch_up()


asyncio.run(main())
