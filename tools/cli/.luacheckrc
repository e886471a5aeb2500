-- What Wireshark gives to a script.
read_globals = { "DissectorTable", "Pref", "Proto", "ProtoExpert", "ProtoField", "base", "expert" }
