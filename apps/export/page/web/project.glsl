// A Gaussian as a splat, by the conventions of docs/architecture.md. For splat.vert.glsl and probe.vert.glsl.
// Pixels are counted from the top left, as the rasterizer's are; show.frag.glsl turns the picture over.

const float DILATION_PX2 = 0.3;
const float FRUSTUM_MARGIN = 0.15;

uniform usampler2DArray texels;  // splats.js has the layout
uniform mat3 worldToCamera;
uniform vec3 eye;
uniform vec2 focal, principal, size;
uniform vec2 logScaleUnits;  // the value of 0, and of a step
uniform float near;
uniform bool antialiased;

struct Splat {
  vec3 offset;     // of the Gaussian from the eye
  uvec4 words;     // its texel of layer 1
  vec2 center;     // in pixels
  vec2 direction;  // of the longer axis
  vec2 deviations; // along that and across it
  float peak;      // alpha at the centre
};

ivec2 texelOf(int row) { return ivec2(row % TEXTURE_WIDTH, row / TEXTURE_WIDTH); }

vec3 tenBits(uint word) { return vec3(uvec3(word, word >> 10, word >> 20) & 1023u); }

mat3 rotationOf(uint word) {
  vec3 others = (tenBits(word) / 511.0 - 1.0) * sqrt(0.5);
  vec4 q = vec4(sqrt(max(0.0, 1.0 - dot(others, others))), others);
  uint largest = word >> 30;
  q = largest == 0u ? q : largest == 1u ? q.yxzw : largest == 2u ? q.yzxw : q.yzwx;
  vec3 v = q.yzw;
  mat3 crossWithV = mat3(0.0, v.z, -v.y, -v.z, 0.0, v.x, v.y, -v.x, 0.0);
  return mat3(1.0) + 2.0 * (q.x * crossWithV + crossWithV * crossWithV);
}

// False where the Gaussian is culled.
bool project(int row, out Splat splat) {
  vec4 point = uintBitsToFloat(texelFetch(texels, ivec3(texelOf(row), 0), 0));
  splat.offset = point.xyz - eye;
  vec3 seen = worldToCamera * splat.offset;
  if (seen.z <= near) return false;

  splat.words = texelFetch(texels, ivec3(texelOf(row), 1), 0);
  splat.center = seen.xy / seen.z * focal + principal;
  vec2 slopes = (clamp(splat.center, -FRUSTUM_MARGIN * size, (1.0 + FRUSTUM_MARGIN) * size) - principal) / focal;
  mat3 rotation = worldToCamera * rotationOf(splat.words.x);
  vec3 scales = exp(logScaleUnits.x + logScaleUnits.y * tenBits(splat.words.y)) / seen.z;
  vec3 alongX = vec3(1.0, 0.0, -slopes.x) * rotation * scales * focal.x;  // the three axes' extents, in pixels
  vec3 alongY = vec3(0.0, 1.0, -slopes.y) * rotation * scales * focal.y;

  float xx = dot(alongX, alongX), xy = dot(alongX, alongY), yy = dot(alongY, alongY);
  vec3 areas = cross(alongX, alongY);  // their squares add up to the determinant, with no cancellation for a needle
  float sharp = dot(areas, areas), dilated = sharp + DILATION_PX2 * (xx + yy + DILATION_PX2);
  splat.peak = point.w * (antialiased ? sqrt(sharp / dilated) : 1.0);

  float lean = 0.5 * (xx - yy), gap = length(vec2(lean, xy));
  float longer = 0.5 * (xx + yy) + gap + DILATION_PX2;
  splat.direction = normalize(lean >= 0.0 ? vec2(lean + gap + 1e-12, xy) : vec2(xy, gap - lean + 1e-12));
  splat.deviations = sqrt(vec2(longer, dilated / longer));
  return splat.peak >= MIN_ALPHA;
}

// From an offset in pixels to one in deviations, as two rows.
vec4 whiteningOf(Splat splat) {
  return vec4(splat.direction / splat.deviations.x, vec2(-splat.direction.y, splat.direction.x) / splat.deviations.y);
}
