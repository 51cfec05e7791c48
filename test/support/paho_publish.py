"""Publishes one message with paho-mqtt 1 or 2, as the JSON in the first argument says."""
import json
import sys
import warnings

import paho.mqtt.client as mqtt

warnings.simplefilter("ignore", DeprecationWarning)
settings = json.loads(sys.argv[1])
version = [mqtt.CallbackAPIVersion.VERSION1] if hasattr(mqtt, "CallbackAPIVersion") else []
client = mqtt.Client(*version, transport=settings.get("transport", "tcp"))
if "ca" in settings:
    client.tls_set(settings["ca"], settings.get("cert"), settings.get("key"))
if "user" in settings:
    client.username_pw_set(settings["user"], settings["password"])


def finish(outcome):
    print(outcome)
    sys.exit()


def on_connect(_client, _data, _flags, code):
    if code != 0:
        finish(f"refused {code}")
    client.publish(settings["topic"], json.dumps(settings["body"]), qos=1)


client.on_connect = on_connect
client.on_publish = lambda *_: finish("acknowledged")
client.connect("127.0.0.1", settings["port"])
client.loop_forever()
