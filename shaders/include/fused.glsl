// Fusion replaces this file with the functions that its PROLOGUE and EPILOGUE call.
