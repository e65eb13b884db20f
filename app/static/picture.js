// Showing a file the way up that the model saw it.

/** `fromService` fetches the picture as the service decodes it, which costs a second detection. */
export async function showPicture(image, file, { width, height }, fromService) {
  if (await browsersAgreeOn(file)) {
    await load(image, file).catch(() => {});
    if (image.naturalWidth === width && image.naturalHeight === height && hasOpaquePart(image)) return;
  }
  await load(image, await fromService());
}

// Browsers all obey a JPEG's EXIF orientation. They differ on that of other formats, and ignore XMP's.
// The size cannot tell: a half turn or a mirror leaves it as it is. They also play an animation, of which the model saw
// the first frame.
async function browsersAgreeOn(file) {
  const bytes = new TextDecoder("latin1").decode(await file.arrayBuffer());
  if (bytes.startsWith("\xff\xd8")) return !/tiff:Orientation(="|>)[2-8]/.test(bytes);
  return /^(.PNG|BM|RIFF)/.test(bytes) && !/acTL|ANIM|eXIf|EXIF|type exif|adobe\.xmp|tiff:Orientation/.test(bytes);
}

// The service takes an alpha channel that is nowhere opaque for no alpha, where a browser shows nothing.
function hasOpaquePart(image) {
  const canvas = new OffscreenCanvas(32, 32).getContext("2d");
  canvas.drawImage(image, 0, 0, 32, 32);
  return canvas.getImageData(0, 0, 32, 32).data.some((value, index) => index % 4 === 3 && value === 255);
}

function load(image, blob) {
  URL.revokeObjectURL(image.src);
  return new Promise((resolve, reject) => {
    image.onload = resolve;
    image.onerror = () => reject(new Error("This browser cannot show the image."));
    image.src = URL.createObjectURL(blob);
  });
}
