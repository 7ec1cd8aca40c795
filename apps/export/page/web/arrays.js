// The document's data blocks. ../arrays.py writes the arrays.

export function blockText(name) {
  return document.getElementById(`data-${name}`).textContent;
}

/** A Uint8Array where every value fits one, and otherwise a Uint32Array. The block is dropped, to free its text. */
export async function takeArray(name) {
  const binary = atob(blockText(name));
  document.getElementById(`data-${name}`).remove();
  const packed = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) packed[i] = binary.charCodeAt(i);
  const stream = new Response(packed).body.pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer().catch(() => {
    throw new Error("The file is damaged. Download it again, or ask for it again.");
  }));

  const width = bytes[0], planes = bytes.subarray(1), count = planes.length / width;
  if (width === 1) return planes;
  const values = new Uint32Array(count);
  for (let plane = 0; plane < width; plane++) {
    for (let i = 0; i < count; i++) values[i] |= planes[plane * count + i] << (8 * plane);
  }
  return values;
}

/** Undoes `differences`. */
export function runningSums(folded) {
  const sums = new Int32Array(folded.length);
  for (let i = 0, sum = 0; i < folded.length; i++) sums[i] = sum += (folded[i] >>> 1) ^ -(folded[i] & 1);
  return sums;
}
