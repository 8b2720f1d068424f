// Each prints a line, and gives whether all went well.
#pragma once

bool train_a_network();
bool use_an_int8_weight();
