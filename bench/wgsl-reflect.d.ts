/** wgsl_reflect's main file does not load as an ES module, and the file that does has no types. */
declare module 'wgsl_reflect/wgsl_reflect.module.js' {
  export * from 'wgsl_reflect';
}
