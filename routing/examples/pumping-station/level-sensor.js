// In the form that vendors publish. The frame is the battery in millivolts and the distance in millimetres.
function decodeUplink(input) {
  const bytes = input.bytes;
  if (bytes.length !== 4) return { errors: [`expected 4 bytes, found ${bytes.length}`] };
  return { data: { battery: ((bytes[0] << 8) | bytes[1]) / 1000, distance: (bytes[2] << 8) | bytes[3] } };
}

exports.decodeUplink = decodeUplink;
