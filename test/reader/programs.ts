/** Small programs, each with what it puts out. Dawn runs their own text, and so checks these values too. */
type Program = [name: string, declarations: string, body: string, expected: number[]];

export const programs: Program[] = [
  [
    "a return may end a loop's body",
    `fn first(x: i32) -> i32 { loop { return x; } }
     fn from3(start: i32) -> i32 {
       var i = start;
       loop { let step = 1; if i > 5 { break; } if i < 3 { continue; } return i; continuing { i += step; } }
       return -1;
     }`,
    'put(first(one)); put(from3(one)); put(from3(one + 8));',
    [1, 3, -1],
  ],
  [
    'abstract integers are 64 bits wide, and take the type that they meet',
    'const BIG = 1 << 40; const HALF = max(BIG, 3) / 2;',
    `put(HALF >> 30); let u: u32 = 4294967295; put(i32(u >> 28)); put(-7 / 2); put(-7 % 2); put(-2147483648);
     put(i32(0xffffffffu + 2 * u32(one))); put(dot(vec2(BIG, 1), vec2(1, -BIG))); put(~0 ^ 5); put(i32(1 << u32(one)));`,
    [512, 15, -3, -1, -2147483648, 1, 0, -6, 2],
  ],
  [
    'abstract floats are doubles until they are used',
    'const TINY = 1e-60; const ROOT = sqrt(4);',
    `put(i32(TINY * 1e62 + 0.5)); put(i32((16777217.0 - 16777216.0) * 3)); put(i32(ROOT * 2.5)); put(i32(7 / 2.0 * 2));
     put(i32(0x1.8p1 + 0x.8p0f * 2 + 1.e1 + .5 * 2)); put(i32(round(2.5))); put(i32(u32(3.9))); put(0x1f);
     put(i32(length(vec2(3, 4)))); put(i32(mix(2, 4, 0.5))); put(bitcast<i32>(1.0)); put(i32(bool(2)));`,
    [100, 3, 5, 7, 15, 2, 3, 31, 5, 3, 0x3f800000, 1],
  ],
  [
    'operators group as in WGSL, and a comparison is not a template',
    '',
    `let two = one + 1; put(i32(one < two && one + two * 3 < 8)); put(i32(one == two * 3 - 5)); put(10 - two * 3 - one);
     put(i32(select(0, 5, one < two) > 4)); put(i32(one < two) << 3); put(i32(u32(one<two)>>0u)); put(two--1 * --one);
     var a: array<vec2<i32>,2>= array(vec2(1, 2), vec2(3)); a[i32(one < two)].x >>= 1; put(a[1].x); put(100 / two / 5 % 7);`,
    [1, 1, 3, 1, 8, 1, 3, 1, 3],
  ],
  [
    'declarations come in any order, and shadow each other',
    `const A = B + 1; alias Pair = array<Inner, A>; const B = 1; struct Inner { v: i32 } const_assert A == 2;
     /* nested /* comments */ end here */ fn min(x: i32) -> i32 { return x * 7; } const größe = 9;`,
    `var p: Pair; p[1].v = 4; put(p[one].v); let A = A + 10; { let A = A * 2; put(A); } put(A); put(min(2)); put(größe);
     { const u32 = 3; var f32 = u32; put(f32); }`,
    [4, 24, 12, 14, 9, 3],
  ],
  [
    'constructors infer, convert and splat',
    'struct S { a: vec2f, b: array<u32, 2> }',
    `let v = vec4(vec2(one), 3, 4); put(v.w + v.y); put(vec3i(vec3(1.9, -2.9, f32(one))).y); put(i32(S().b[1]));
     let s = S(vec2(1, 2), array(5, 6)); put(i32(s.a.y) + i32(s.b[one])); let m = mat2x2(1, 2, 3, f32(one));
     put(i32((m * vec2(1, 10)).y)); put(i32(determinant(mat2x2f(m[1], m[0])))); put(v.wzyx.gr.x); put(vec2().x);
     put(i32((2 * mat2x2(1, 2, 3, 4) * m)[1][0])); put(array(1, 2, 3)[one]); put(vec3(7, 8, 9)[one + 1]);`,
    [5, -2, 0, 8, 12, 5, 3, 0, 12, 2, 9],
  ],
  [
    'constant arrays are indexed at run time',
    `const T = array(array(1, 2), array(3, 4)); struct E { k: i32, v: vec2f } const U = array(E(1, vec2(2)), E(3, vec2(4, 5)));
     var<private> big = array<i32, 70>(${Array.from({ length: 70 }, (_, i) => i * i).join()});`,
    'put(T[one][0]); put(T[0][one]); put(i32(U[one].v[one])); let copy = T; put(copy[one][one]); big[2] += 1; put(big[69] + big[one + 1]);',
    [3, 2, 5, 4, 4766],
  ],
  [
    'function-space pointers are written through, at any depth',
    `fn swap(a: ptr<function, i32>, b: ptr<function, i32>) { let t = *a; *a = *b; *b = t; }
     fn bump(p: ptr<function, vec2i>) -> i32 { if p.x > 5 { return -1; } (*p).x += 5; return p[1]; }
     fn twice(p: ptr<function, array<vec2i, 2>>, i: i32) { put(bump(&p[i])); if bump(&(*p)[i]) < 0 { return; } p[0].y = 99; }
     fn sum(a: ptr<function, i32>, b: ptr<function, i32>) -> i32 { return *a + *b; }`,
    `var x = 1; var y = 2; swap(&x, &y); put(x); put(y); var a = array(vec2(0), vec2(1, 7)); twice(&a, one); put(a[1].x);
     put(a[0].y); put(sum(&x, &x)); var i = 0; let p = &a[i]; i = 1; p.x = 8; put(a[0].x);`,
    [2, 1, 7, 6, 0, 4, 8],
  ],
  [
    'a function serves each memory that its pointers name',
    `struct Cell { n: i32, m: array<i32, 3> } var<workgroup> cells: array<Cell, 2>; var<workgroup> lone: i32;
     var<private> mine: array<i32, 2>; var<private> other: i32;
     fn add(p: ptr<workgroup, i32>, by: i32) { *p += by; }
     fn addAll(c: ptr<workgroup, Cell>, at: u32) { add(&c.n, 1); add(&c.m[at], 2); }
     fn set_to(p: ptr<private, i32>, v: i32) { *p = v; }
     fn size(p: ptr<storage, array<i32>, read_write>) -> i32 { return i32(arrayLength(p)); }`,
    `addAll(&cells[one], 2); addAll(&cells[1], u32(one)); add(&lone, 9); put(cells[1].n); put(cells[1].m[2]); put(cells[0].n);
     put(workgroupUniformLoad(&lone)); set_to(&mine[one], 4); set_to(&other, 5); put(mine[1] * 10 + other); put(size(&out));`,
    [2, 2, 0, 9, 45, 6],
  ],
  [
    'operands are evaluated left to right, and && and || are lazy',
    'var<private> n = 0; fn next() -> i32 { n++; return n; } const ZERO = 0;',
    `put(n + next() * 10 + n * 100); var a = array(0, 0, 0, 0); a[next()] += next(); put(a[2]); n += next(); put(n);
     if one > 1 && next() > 0 { put(-1); } if one == 1 || next() > 0 { put(n); } if one == 1 && next() > 0 { put(n); }
     _ = next(); put(n); put(i32(ZERO > 0 && 4 / ZERO > 1)); put(i32((one > 1) & (next() > 0)) + n);`,
    [110, 3, 7, 7, 8, 9, 0, 10],
  ],
  [
    'continuing sees the declarations of the body',
    '',
    `var i = 0; var a = array(0, 0, 0, 0);
     loop { let step = i + 1; var seen = 0; let p = &a[i % 4]; let done = i > 2; if i == 1 { continue; } seen += 5;
       continuing { put(seen); *p = step; i += step; break if done; } }
     put(i); put(a[3]);`,
    [5, 0, 5, 7, 4],
  ],
  [
    'a for loop may change its counter, its bound or its step',
    'fn skip(p: ptr<function, i32>) { *p += 2; }',
    `var t = 0; for (var i = 0; i < one * 4 + 1; i = i + 2) { if i == 2 { continue; } t += i; } put(t);
     t = 0; for (var i = 0; i < 9; i++) { (i) += 1; t++; } put(t); t = 0; for (var i = 0; i < 9; i++) { skip(&i); t++; } put(t);
     var n = 6; t = 0; for (var i = 0; i < n; i++) { n--; t++; } put(t); t = 0; for (var i = 1; i < 20; i += i) { t++; } put(t);
     t = 0; for (var i = 0; i < 2; i++) { let i = 7; t += i; } put(t); for (;;) { t--; if t < 3 { break; } } put(t);
     while t < 40 { t *= 3; } put(t); t = 0; for (var i = 3u; i > 0; i--) { t += i32(i); } put(t);`,
    [4, 5, 3, 3, 5, 14, 2, 54, 6],
  ],
  [
    'switch, else if and early returns',
    `const TWO = 2; fn pick(x: u32) -> i32 { switch x { case 0, TWO: { return 10; } case 3, default, { } case 1u { if x == 1 { break; } return -1; } }
       if x == 1 { return 11; } else if x == 3 { return 13; } else { { return 19; } } }`,
    `for (var i = 0u; i < 5; i++) { put(pick(i)); } for (var i = -1; i < 1; i++) { switch i { case -1: { continue; } default: { } } put(i); }
     `,
    [10, 11, 10, 13, 19, 0, 0],
  ],
  [
    'atomics, and the structs that builtins return',
    'var<workgroup> a: atomic<i32>;',
    `atomicStore(&a, 5); put(atomicAdd(&a, 2)); atomicMax(&a, 3); put(atomicLoad(&a)); let miss = atomicCompareExchangeWeak(&a, 1, 9);
     put(miss.old_value + i32(miss.exchanged)); while !atomicCompareExchangeWeak(&a, 7, 9).exchanged { } put(atomicExchange(&a, 0));
     let f = frexp(12.0 * f32(one)); put(f.exp); put(i32(f.fract * 4)); put(i32(modf(vec2(2.5, -3.5)).whole.y));
     put(extractBits(-256 * one, 4, 8)); put(i32(ldexp(1.5, one))); put(i32(pack4xU8(vec4(1, 2, 0, 0)))); put(countOneBits(7));`,
    [5, 7, 7, 9, 4, 3, -3, -16, 3, 513, 3],
  ],
  [
    'f16 and subgroups',
    'enable f16; enable subgroups; diagnostic(off, subgroup_uniformity); alias H = vec2h;',
    `let h = H(1.5, 2) * f16(one) + 0.25h; put(i32(h.x * 4)); put(bitcast<i32>(vec2<f16>(1, f16(one - 1))));
     put(subgroupAdd(3 * one)); put(subgroupShuffle(5, one - 1)); put(i32(subgroupBallot(true).x)); put(i32(subgroupElect()));`,
    [7, 0x3c00, 3, 5, 1, 1],
  ],
  [
    'vertex and fragment functions are ignored',
    `@group(1) @binding(0) var sky: texture_cube<f32>; @group(1) @binding(1) var smp: sampler;
     struct V { @builtin(position) at: vec4f, @location(0) @interpolate(flat) n: u32 }
     fn shade(d: vec3f) -> vec4f { if dpdx(d.x) > 1 { discard; } return textureSample(sky, smp, d); }
     @vertex fn vs() -> V { return V(); } @fragment fn fs(v: V) -> @location(0) vec4f { return shade(v.at.xyz); }`,
    'put(one);',
    [1],
  ],
];
