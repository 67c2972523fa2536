// Spends its time in the C library.
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int compare(const void* a, const void* b) { return strcmp(a, b); }

int main(void) {
  static char words[20000][32];
  regex_t pattern;
  int matches = regcomp(&pattern, "([0-9]+)7\\.[0-9]*3", REG_EXTENDED);
  for (int turn = 0; turn < 60; ++turn) {
    for (int i = 0; i < 20000; ++i) snprintf(words[i], sizeof *words, "%f", (i * 7919 % 20011) / 7.0);
    qsort(words, 20000, sizeof *words, compare);
    for (int i = 0; i < 20000; ++i)
      matches += regexec(&pattern, words[i], 0, NULL, 0) == 0 && strtod(words[i], NULL) > 9;
  }
  return matches == 0;
}
