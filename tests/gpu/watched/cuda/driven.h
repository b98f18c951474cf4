extern "C" int driven(int way);
