// A short request to a made-up service. WORK sets what parsing costs in this version.
static void parse(void) {
  for (volatile long i = 0; i < WORK * 1000000L; i++) {
  }
}

static void render(void) {
  for (volatile long i = 0; i < 2000000L; i++) {
  }
}

static void serve(int depth) {
  if (depth > 0) return serve(depth - 1);
  parse();
  render();
}

int main(void) { serve(2); }
