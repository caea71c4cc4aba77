// Draws a photo as the daemon sees it: turned as its EXIF orientation says.
const LONGEST_DRAWN_SIDE = 1400;
// For orientations 1 to 8, from the unit square as stored to the upright one.
const TURNS = [[1, 0, 0, 1, 0, 0], [-1, 0, 0, 1, 1, 0], [-1, 0, 0, -1, 1, 1], [1, 0, 0, -1, 0, 1],
               [0, 1, 1, 0, 0, 0], [0, 1, -1, 0, 1, 0], [0, -1, -1, 0, 1, 1], [0, -1, 1, 0, 0, 1]];

// Browsers turn JPEG and PNG, but not all turn WebP. So its orientation is reset in `bytes`, and returned.
function takeWebpOrientation(bytes) {
  const view = new DataView(bytes), word = at => String.fromCharCode(...new Uint8Array(bytes.slice(at, at + 4)));
  if (word(8) !== "WEBP") return 1;
  let at = 12;
  while (at + 8 <= bytes.byteLength && word(at) !== "EXIF") at += 8 + 2 * Math.ceil(view.getUint32(at + 4, true) / 2);
  if (word(at) !== "EXIF") return 1;
  const tiff = at + (word(at + 8) === "Exif" ? 14 : 8), isLittle = word(tiff).startsWith("II");
  const directory = tiff + view.getUint32(tiff + 4, isLittle);
  for (let entry = directory + 2, left = view.getUint16(directory, isLittle); left--; entry += 12) {
    const orientation = view.getUint16(entry + 8, isLittle);
    if (view.getUint16(entry, isLittle) !== 0x112 || !TURNS[orientation - 1]) continue;
    view.setUint16(entry + 8, 1, isLittle);
    return orientation;
  }
  return 1;
}

// Gives a canvas, which needs no URL that the page's policy would refuse, and the upright photo's own size.
async function drawUpright(file) {
  const bytes = await file.arrayBuffer(), orientation = takeWebpOrientation(bytes);
  const bitmap = await createImageBitmap(new Blob([bytes]));
  const [width, height] = orientation > 4 ? [bitmap.height, bitmap.width] : [bitmap.width, bitmap.height];
  const scale = Math.min(1, LONGEST_DRAWN_SIDE / Math.max(width, height));
  const canvas = control("canvas", {width: width * scale, height: height * scale, role: "img", ariaLabel: file.name});
  const context = canvas.getContext("2d");
  context.scale(canvas.width, canvas.height);
  context.transform(...TURNS[orientation - 1]);
  context.drawImage(bitmap, 0, 0, 1, 1);
  bitmap.close();
  return {canvas, width, height};
}
