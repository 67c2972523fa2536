// heavy takes 60% of the time and light 40%. Under outer lies 80%.
#include "burn.h"

REAL void heavy(void) { BURN(180); }
REAL void light(int ms) { BURN(ms); }

REAL void outer(void) {
  heavy();
  light(75);
  NO_TAIL_CALL;
}

int main(void) {
  outer();
  light(50);
  NO_TAIL_CALL;
  return 0;
}
