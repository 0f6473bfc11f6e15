/*
 * Asks llama.cpp what it makes of a model, and prints JSON. remake.ts builds and runs it.
 *
 *   ask MODEL vocabulary TEXT...           the tokens that end a text, every token's bytes, and each text's tokens
 *   ask MODEL decode PROMPT COUNT LOGITS   the prompt's tokens and COUNT greedy ones; each position's logits go to a file
 */
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 8192 };
static llama_token tokens[MOST];

static void print_tokens(int count) {
  printf("\"");
  for (int i = 0; i < count; i++) printf(i ? " %d" : "%d", tokens[i]);
  printf("\"");
}

static void describe(const struct llama_vocab *vocab, int count, char **texts) {
  int size = llama_vocab_n_tokens(vocab), ends = 0;
  for (int token = 0; token < size; token++)
    if (llama_vocab_is_eog(vocab, token)) tokens[ends++] = token;
  printf("{\"ends\":");
  print_tokens(ends);
  printf(",\"bytes\":\"");
  for (int token = 0; token < size; token++) {
    char piece[1024];
    int length = llama_token_to_piece(vocab, token, piece, sizeof piece, 0, false);
    if (token) printf(" ");
    for (int i = 0; i < length; i++) printf("%02x", (unsigned char)piece[i]);
  }
  for (int special = 0; special < 2; special++) {
    printf(special ? "],\"special\":[" : "\",\"plain\":[");
    for (int i = 0; i < count; i++) {
      if (i) printf(",");
      print_tokens(llama_tokenize(vocab, texts[i], strlen(texts[i]), tokens, MOST, true, special));
    }
  }
  printf("]}");
}

static int decode(struct llama_model *model, const char *prompt, int count, FILE *logits) {
  const struct llama_vocab *vocab = llama_model_get_vocab(model);
  // An f32 cache and plain attention round nothing to f16.
  struct llama_context_params options = llama_context_default_params();
  options.type_k = options.type_v = GGML_TYPE_F32;
  options.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
  options.n_threads = options.n_threads_batch = 1;
  struct llama_context *context = llama_init_from_model(model, options);
  if (!context || !logits) return 1;
  int size = llama_vocab_n_tokens(vocab);
  int given = llama_tokenize(vocab, prompt, strlen(prompt), tokens, MOST, true, false);
  for (int position = 0; position + 1 < given + count; position++) {
    if (llama_decode(context, llama_batch_get_one(tokens + position, 1))) return 1;
    const float *row = llama_get_logits_ith(context, -1);
    fwrite(row, sizeof *row, size, logits);
    int best = 0;
    for (int token = 1; token < size; token++)
      if (row[token] > row[best]) best = token;
    if (position + 1 >= given) tokens[position + 1] = best;
  }
  print_tokens(given + count);
  return fclose(logits);
}

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  llama_backend_init();
  struct llama_model_params options = llama_model_default_params();
  options.vocab_only = strcmp(argv[2], "vocabulary") == 0;
  options.n_gpu_layers = 0;
  struct llama_model *model = llama_model_load_from_file(argv[1], options);
  if (!model) return 1;
  if (!options.vocab_only) return argc == 6 ? decode(model, argv[3], atoi(argv[4]), fopen(argv[5], "wb")) : 2;
  describe(llama_model_get_vocab(model), argc - 3, argv + 3);
  return 0;
}
