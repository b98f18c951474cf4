extern "C" int path();
