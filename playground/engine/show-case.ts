/** A case file as JSON, with each list on one line. */
export const showCase = (fields: object): string =>
  JSON.stringify(fields, undefined, 2).replace(/\[[^[\]{}]*\]/g, (list) =>
    list.replace(/,\n\s*/g, ', ').replace(/\n\s*/g, ''),
  );

/** The description of a drafted case, by which the page knows one. */
export const guessNote = 'These sizes are guesses. Correct them, and delete this line.';
