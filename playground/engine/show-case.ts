/** A case file as JSON, with each list on one line. */
export const showCase = (fields: object): string =>
  JSON.stringify(fields, undefined, 2).replace(/\[[^[\]{}]*\]/g, (list) =>
    list.replace(/,\n\s*/g, ', ').replace(/\n\s*/g, ''),
  );
